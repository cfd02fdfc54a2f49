"""Direct messages and the slash command."""

from tests.support.bot import PLATFORM, text_of


def test_an_idle_notebooks_owner_is_told_once(bot):
    bot.scan(hours_ago=2)
    bot.scan(hours_ago=0)
    (message,) = bot.slack.messages("one@example.com")
    assert "hub/jupyter-one-example-com holds 1 GPU (A100 80GB) and has done no GPU work for 15 days" in text_of(
        message
    )
    assert "*$672*" in text_of(message)


def test_a_user_name_that_is_no_address_needs_a_domain_and_is_never_guessed(bot):
    bot.scan()
    assert bot.slack.messages("two@example.com") == []
    bot.restart(email_domain="example.com")
    bot.scan()
    assert "*$32*" in text_of(bot.card("two@example.com"))


def test_each_quiet_spell_gets_its_own_message(bot):
    bot.restart(user_emails={"two": "two@example.com"})
    for hours_ago in (12, 11, 7, 1):
        bot.scan(hours_ago)
    assert len(bot.slack.messages("two@example.com")) == 2


def test_the_report_has_the_totals_and_the_largest_first(bot):
    bot.slack.command("report", PLATFORM)
    assert "No scan has finished yet" in bot.slack.ephemerals[-1]["text"]
    bot.scan()
    bot.slack.command(" Report ", PLATFORM)
    report = text_of(bot.slack.ephemerals[-1])
    assert report.startswith("7 GPUs idle, 0 jobs waiting, $3,412 a week")
    assert "The largest$1,344 · vision/ranker" in report
    assert "1 that could not be judged" in report


def test_anything_else_gets_the_usage(bot):
    bot.slack.command("<!channel> please", PLATFORM)
    assert bot.slack.ephemerals[-1]["text"].startswith("Try /gpuwaste report")
