"""Labels, the wider answers and grants in the console."""

from playwright.sync_api import expect

from support.office import Office

ASKS = "APPROVAL_REQUIRED"


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_a_destination_is_granted_and_taken_back(world, console, page):
    office = Office(world)
    office.read_both()
    assert office.mail.call("send_mail", to="boss@corp.example", body="one") == ASKS
    page.goto(console.link)
    page.get_by_role("link", name="Approvals").first.click()
    button(page, "Allow always").click()
    expect(page.locator("#grants")).to_contain_text("mail may send to boss@corp.example")
    assert office.mail.call("send_mail", to="boss@corp.example", body="two") is None
    button(page.locator("#grants"), "Take back").click()
    expect(page.locator("#grants")).to_be_empty()
    page.close()  # or the next call would be held for it
    world.configure("approval.wait_seconds = 1")
    assert office.mail.call("send_mail", to="boss@corp.example", body="three") is not None
    assert len(office.mail.server.calls) == 1


def test_a_label_is_switched_and_the_inferred_ones_come_back(world, console, page):
    Office(world)
    page.goto(console.link)
    page.goto(page.url + "servers/web")
    page.locator(".entry summary", has_text="fetch").first.click()
    expect(page.locator(".labels")).to_contain_text("It contacts an address")
    button(page, "private").click()
    expect(button(page, "private")).to_have_attribute("aria-pressed", "true")
    assert world.json("review", "web", "--json")["labels"] == {"fetch": ["private", "untrusted", "egress"]}
    button(page, "Use the inferred labels").click()
    expect(button(page, "private")).to_have_attribute("aria-pressed", "false")
