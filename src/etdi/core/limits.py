"""The limits on what a host or a server may send. `docs/reference.md` lists them."""

MIB = 1 << 20

LINE_BYTES = 64 * MIB
NESTING = 200  # of a host's message or a list of definitions
RESULT_NESTING = 4000

LIST_PAGES = 1000
LIST_ITEMS = 20_000
LIST_BYTES = 64 * MIB
LIST_SECONDS = 20.0
BUSY_LIST_SECONDS = 600.0  # a server that takes one request at a time answers after the running call
GREETING_SECONDS = 3.0  # how long a handshake waits for the first list

OPEN_REQUESTS = 10_000
WAITING_BYTES = 128 * MIB  # of requests that are not dispatched yet
HELD_MESSAGES = 1000  # from a server whose standing is not known yet
STDERR_BYTES = 8 * MIB  # kept for a host that does not read them

APPROVAL_BYTES = MIB  # of one call that a person is to read
APPROVALS = 1000  # waiting, or answered and not yet used

VIEWS = 256  # remembered for one server
