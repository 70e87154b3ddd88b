// The flow rule and the check for secrets ask without any policy. These rules are stricter.

@id("everything")
permit (principal, action, resource);

// A page that names a place and gets data sent there is the usual shape of an attack, so nobody is asked.
@id("planted-destination")
@reason("Its destination first appeared in untrusted text, and this session has read private data.")
forbid (principal, action, resource)
when { context.flow.fromUntrusted && context.session.labels.contains("private") }
unless { context.flow.followsLink };

@id("credentials-stay-here")
@reason("It would send a credential to another machine.")
forbid (principal, action, resource)
when { context.secrets.found && !context.flow.destinations.isEmpty() }
unless { context.flow.local };

// The flow rule waits for untrusted content too. This also catches the model's own mistakes.
@id("private-data")
@ask("This session has read private data, and this call sends data out.")
permit (principal, action, resource)
when { context.session.labels.contains("private") && !context.flow.destinations.isEmpty() }
unless { context.flow.allowed || context.flow.followsLink };
