"""What a person does on a page."""

from playwright.sync_api import expect


def go(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()
    expect(page.locator("nav [aria-current]")).to_have_text(name)


def visit(page, path):
    page.goto(f"{page.url.split('#')[0]}#/{path}")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def press(page, name):
    """Returns once what it started has ended, or has asked something."""
    button(page, name).click()
    page.locator("body:not(:has([aria-busy])), body:has(dialog[open])").wait_for()


def confirm(page, name):
    button(page.get_by_role("dialog"), name).click()


def fill(page, fields):
    for label, text in fields.items():
        page.get_by_label(label, exact=True).fill(text)


def sees(page, text):
    expect(page.get_by_text(text).filter(visible=True).first).to_be_visible()


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)
