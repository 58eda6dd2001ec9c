import random
from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from django.utils import timezone
from playwright.sync_api import expect

from labeling import projects
from labeling.models import Assignment, Comparison, Demonstration, Ranking
from rankloop.ranks import dense
from tests.cast import load, tasks
from tests.waiting import eventually

PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}


def until(page, condition):
    return eventually(condition, pause=lambda seconds: page.wait_for_timeout(seconds * 1000))


def stored(page, count=1):
    """The current rankings' ranks, in the order of the texts A, B, C and so on."""
    current = Ranking.objects.filter(status="current").order_by("id")
    until(page, lambda: current.count() == count)
    return [ranking.ranks for ranking in current]


def shown(page):
    """The last letter of each response's text, in display order."""
    return [text.strip()[-1] for text in page.locator("#responses .rendered").all_text_contents()]


def keys(page, *names):
    for name in names:
        page.keyboard.press(name)


def press_ranks(page, ranks):
    keys(page, *(str(ranks["ABCDEFGHI".index(text)]) for text in shown(page)))


def tray(page):
    return page.locator("#tray .slot-chips").all_text_contents()


def question(page, number):
    expect(page.locator("#task:visible #prompt .rendered")).to_have_text(f"Question {number}")


def test_any_ranking_of_two_to_nine_takes_k_plus_one_keys(cast, project, visit):
    load(project, [tasks(8, k)[k - 2] for k in range(2, 10)])
    page, chance = visit(cast.one, "rank/"), random.Random(0)
    wanted = [[chance.randint(1, k) for _ in range(k)] for k in range(2, 10)]
    for number, ranks in enumerate(wanted):
        question(page, number)
        press_ranks(page, ranks)
        keys(page, "Enter")
    assert stored(page, 8) == wanted
    expect(page.locator("#empty")).to_contain_text("No task is waiting")


def test_letters_rank_best_first_and_shift_ties(cast, project, visit):
    load(project, tasks(1))
    page = visit(cast.one, "rank/")
    key = dict(zip(shown(page), "abcd", strict=True))
    keys(page, key["B"], "Backspace", key["C"], key["A"], f"Shift+{key['D'].upper()}", key["B"], "Enter")
    assert stored(page) == [[2, 3, 1, 2]]
    assert sorted(Comparison.objects.values_list("tie", flat=True)) == [False] * 5 + [True]


def test_an_untouched_or_partial_order_is_not_submitted(cast, project, visit):
    load(project, tasks(1))
    page = visit(cast.one, "rank/")
    page.click("#submit")
    expect(page.get_by_role("alert")).to_contain_text("still to rank: A, B, C, D")
    keys(page, "c", "Enter")
    expect(page.get_by_role("alert")).to_contain_text("still to rank: A, B, D")
    assert not Ranking.objects.exists()


def test_by_click_and_drag(cast, project, visit):
    load(project, tasks(1, 3))
    page = visit(cast.one, "rank/")
    order = shown(page)
    page.get_by_role("radiogroup", name="Rank of response A").get_by_label("3").click()
    for chip, rank in ((".card:nth-child(2) .chip", 1), (".unranked .chip", 1), ("[data-rank='3'] .chip", 2)):
        page.locator(chip).hover()
        page.mouse.down()
        box = page.locator(f"[data-rank='{rank}']").bounding_box()
        page.mouse.move(box["x"] + box["width"] * 0.8, box["y"] + box["height"] / 2, steps=8)
        expect(page.locator(f"[data-rank='{rank}'] .sortable-ghost")).to_be_visible()
        page.mouse.up()
    assert tray(page) == ["BC", "A", "", ""]
    page.click("#submit")
    assert stored(page) == [[[2, 1, 1][order.index(text)] for text in "ABC"]]


def test_by_touch_on_a_phone(cast, project, visit):
    load(project, tasks(1, 2))
    page = visit(cast.one, "rank/", **PHONE)
    page.get_by_role("radiogroup", name="Rank of response A").get_by_label("2").tap()
    start, end = (page.locator(each).bounding_box() for each in (".unranked .chip", "[data-rank='1']"))
    screen = page.context.new_cdp_session(page)
    for step in range(6):
        point = {axis: start[axis] + (end[axis] - start[axis]) * step / 5 + 10 for axis in "xy"}
        screen.send("Input.dispatchTouchEvent", {"type": "touchMove" if step else "touchStart", "touchPoints": [point]})
        page.wait_for_timeout(60)
    expect(page.locator("[data-rank='1'] .sortable-ghost")).to_be_visible()
    screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert tray(page) == ["B", "A", ""]
    page.tap("#submit")
    assert sorted(stored(page)[0]) == [1, 2]


def test_questions_all_bad_and_comment_by_keyboard(cast, project, visit):
    projects.change(project, questions=[question | {"required": True} for question in project.questions[:2]])
    load(project, tasks(1, 2))
    page = visit(cast.one, "rank/")
    order = shown(page)
    keys(page, "1", "2", "x", "Enter")
    expect(page.get_by_role("alert")).to_have_text("Answer “Rating” for response A.")
    keys(page, "7", "2", "y", "n", "t")
    page.keyboard.type("a 1 bad x")
    keys(page, "Enter")
    stored(page)
    ranking, answers = Ranking.objects.get(), [{"rating": 7, "helpful": True}, {"rating": 2, "helpful": False}]
    assert ranking.ratings == [answers[order.index(text)] for text in "AB"]
    assert (ranking.ranks[ord(order[0]) - 65], ranking.all_bad, ranking.comment) == (1, True, "a 1 bad x")


def test_a_reload_a_second_tab_and_another_device_find_the_same_task_order_and_draft(cast, project, visit):
    load(project, tasks(30, 5))
    page = visit(cast.one, "rank/")
    keys(page, "c", "a", "x")
    before = shown(page), tray(page)
    page.reload()
    second = page.context.new_page()
    second.goto(page.url)
    for each in (page, second):
        question(each, 0)
        assert (shown(each), tray(each), each.is_checked("#all-bad")) == (*before, True)
    keys(second, "b")
    expect(page.locator("[data-rank='3']")).to_have_text("B")
    until(page, Assignment.objects.filter(draft__isnull=False).exists)
    assert tray(visit(cast.one, "rank/")) == tray(page)
    keys(second, "d", "e", "Enter")
    question(page, 1)


def test_the_next_task_is_there_at_once_and_work_outlasts_a_lost_connection(cast, project, visit):
    load(project, tasks(30, 2))
    page = visit(cast.one, "rank/")
    until(page, lambda: Assignment.objects.count() == 2)
    page.wait_for_load_state("networkidle")
    page.route("**/work/**", lambda route: route.abort())
    press_ranks(page, [2, 1])
    keys(page, "Enter")
    question(page, 1)
    press_ranks(page, [1, 1])
    keys(page, "Enter")
    expect(page.locator("#offline")).to_be_visible()
    page.reload()
    Assignment.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    cast.two.next()
    assert not Ranking.objects.exists()
    page.unroute("**/work/**")
    assert stored(page, 2) == [[2, 1], [1, 1]]
    question(page, 2)
    expect(page.locator("#offline")).to_be_hidden()


def test_work_outlasts_an_expired_sign_in(cast, project, visit):
    cast.one.user.set_password("a long enough phrase")
    cast.one.user.save()
    cast.one.browser.force_login(cast.one.user)
    load(project, tasks(2, 2))
    page = visit(cast.one, "rank/")
    press_ranks(page, [2, 1])
    Session.objects.all().delete()
    keys(page, "Enter")
    page.get_by_role("link", name="sign in again").click()
    page.get_by_label("Username").fill("one")
    page.get_by_label("Password").fill("a long enough phrase")
    keys(page, "Enter")
    question(page, 1)
    assert stored(page) == [[2, 1]]


def test_a_submit_that_the_server_refuses_comes_back_with_its_draft(cast, project, visit):
    load(project, tasks(1, 2))
    page = visit(cast.one, "rank/")
    keys(page, "b", "a")
    projects.change(project, questions=[{"key": "new", "label": "New", "scale": 0, "required": True}])
    keys(page, "Enter")
    expect(page.get_by_role("radiogroup", name="New, response A")).to_be_visible()
    assert tray(page) == ["B", "A", ""]
    keys(page, "q", "y", "y", "Enter")
    stored(page)


def test_undo_and_a_correction_from_the_history(cast, project, visit):
    load(project, tasks(30, 2))
    page = visit(cast.one, "rank/")
    press_ranks(page, [1, 2])
    keys(page, "Enter")
    question(page, 1)
    keys(page, "u")
    question(page, 0)
    press_ranks(page, [2, 1])
    keys(page, "Enter")
    question(page, 1)
    assert stored(page) == [[2, 1]]
    expect(page.locator("#count")).to_have_text("1")
    page.get_by_role("link", name="History").click()
    page.get_by_role("link", name="Question 0").click()
    question(page, 0)
    keys(page, "1", "1", "Enter")
    expect(page.locator("td.order")).to_have_text("A = B")
    assert [(r.status, dense(r.ranks)) for r in Ranking.objects.order_by("id")] == [
        ("superseded", [1, 2]),
        ("superseded", [2, 1]),
        ("current", [1, 1]),
    ]


def test_skip_and_report(cast, project, visit):
    load(project, tasks(2, 2))
    page = visit(cast.one, "rank/")
    keys(page, "s")
    page.keyboard.type("A bad one")
    page.get_by_label("Report the prompt").check()
    keys(page, "Enter")
    question(page, 1)
    assert project.prompts.first().report == "A bad one"


def test_a_lease_is_renewed_while_the_tab_is_active_and_not_once_it_is_idle(cast, project, visit):
    load(project, tasks(1))
    page = visit(cast.one, "history/")
    page.clock.install()
    page.goto("rank/")
    question(page, 0)
    first = Assignment.objects.get().expires_at
    page.clock.fast_forward(40_000)
    renewed = until(page, lambda: Assignment.objects.filter(expires_at__gt=first).first()).expires_at
    page.clock.fast_forward(6 * 60_000)
    page.wait_for_timeout(1500)
    assert Assignment.objects.get().expires_at == renewed
    Assignment.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    assert cast.two.next()
    page.mouse.move(9, 9)
    expect(page.locator("#lease-lost")).to_be_visible()


def test_responses_are_shown_as_written_and_run_nothing(cast, project, visit, live_server):
    code, arabic = "def f():\n    return '<note>hi</note> List<int>' # $5 or $6", "Python هي لغة برمجة عالية المستوى"
    hostile = f"<img src=x onerror=\"document.title='ran'\"> ![x]({live_server.url}/fetched.png) **bold**"
    responses = [code, f"{arabic}\n\nIn English", {"text": hostile, "finish_reason": "length"}]
    load(project, [{"prompt": "p", "responses": responses}])
    page = visit(cast.one, "rank/")
    assert page.locator(".rendered", has_text="def f").inner_text().strip() == code
    blocks = page.locator(".rendered", has_text="In English").locator("p")
    assert blocks.evaluate_all("blocks => blocks.map(block => getComputedStyle(block).direction)") == ["rtl", "ltr"]
    card = page.locator(".card", has_text="onerror")
    expect(page.locator(".cut-off:visible")).to_have_count(1)
    expect(card.locator(".cut-off")).to_be_visible()
    assert (page.locator("#task img").count(), page.title()) == (0, "Rank · Rankloop")
    assert not page.evaluate("performance.getEntriesByType('resource').some(each => each.name.includes('fetched'))")
    keys(page, "r")
    assert card.locator(".body").inner_text() == hostile


def test_the_words_in_which_near_identical_responses_differ_are_marked(cast, project, visit):
    same = "The treaty was signed in {} by the two countries after a long war"
    load(project, [{"prompt": "p", "responses": [same.format(1815), same.format(1851), "Nobody knows the year"]}])
    page = visit(cast.one, "rank/")
    expect(page.locator("#differences")).to_be_visible()
    marked = "[...CSS.highlights.get('difference')].map(String).sort()"
    assert page.evaluate(marked) == ["1815", "1851"]
    keys(page, "m")
    assert page.evaluate(marked) == []


@pytest.mark.parametrize("options", [{}, PHONE], ids=["1440", "390"])
def test_nine_very_long_responses_leave_the_prompt_and_the_order_in_view(cast, project, visit, options):
    load(project, [{"prompt": "Question 0", "responses": ["word " * 3000 + "x" * 5000 + end for end in "ABCDEFGHI"]}])
    page = visit(cast.one, "rank/", **options)
    press_ranks(page, range(1, 10))
    page.locator(".card .body").last.evaluate("body => { body.scrollIntoView(); body.scrollTop = 1e6 }")
    for part in ("#prompt", "#tray", "#submit"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    assert page.evaluate(
        "[document.documentElement, ...document.querySelectorAll('.body')].every(e => e.scrollWidth <= e.clientWidth)"
    )
    keys(page, "Enter")
    assert stored(page) == [list(range(1, 10))]


def test_new_guidelines_open_beside_the_next_task(cast, project, visit):
    projects.set_guidelines(project, "Be fair.")
    load(project, tasks(2, 2))
    page = visit(cast.one, "rank/")
    keys(page, "l")
    expect(page.locator("#guidelines")).to_be_hidden()
    projects.set_guidelines(project, "Be kind.")
    keys(page, "a", "b", "Enter")
    expect(page.locator("#guidelines:visible")).to_contain_text("version 2")
    question(page, 1)


def test_a_demonstration_from_the_best_response_with_preview_and_draft(cast, project, visit):
    load(project, tasks(1, 2, rankings=[[2, 1]]))
    page = visit(cast.one, "write/")
    page.click("#use-best")
    page.keyboard.type(", **surely**")
    page.reload()
    expect(page.locator("#preview strong")).to_have_text("surely")
    keys(page, "Control+Enter")
    assert until(page, Demonstration.objects.first).text == "Answer B, **surely**"
