"""How much of a long text a draft reads."""

from specdec_cli.decoding._costs import Costs
from specdec_cli.decoding._prefix import shared_length
from specdec_cli.drafting._excerpt import Excerpt, affordable_tail

TEXT = list(range(10_000))


def begun(prompt, cached=(), context=8192):
    excerpt = Excerpt(256, context)
    excerpt.begin(prompt, lambda tokens: shared_length(tokens, list(cached)))
    return excerpt


def test_a_short_prompt_is_read_whole():
    assert begun(TEXT[:380]).of(TEXT[:380]) == TEXT[:380]


def test_of_a_long_prompt_the_opening_and_the_end_are_read():
    assert begun(TEXT[:4000]).of(TEXT[:4000]) == TEXT[:64] + TEXT[3712:4000]


def test_a_follow_up_finds_the_cut_of_the_turn_before():
    cached = begun(TEXT[:4000]).of(TEXT[:4500])
    assert begun(TEXT[:4550], cached).of(TEXT[:4550]) == cached + TEXT[4500:4550]


def test_a_draft_that_is_far_behind_starts_a_new_excerpt():
    excerpt = begun(TEXT[:100])
    excerpt.follow(TEXT[:300], TEXT[:100])
    assert excerpt.of(TEXT[:300]) == TEXT[:300]
    excerpt.follow(TEXT[:1000], TEXT[:100])
    assert excerpt.of(TEXT[:1000]) == TEXT[:64] + TEXT[704:1000]


def test_a_long_answer_stays_within_the_trained_context_and_is_seldom_read_again():
    excerpt, cached, prefilled = begun(TEXT[:10], context=1024), [], 0
    for length in range(10, len(TEXT), 10):
        excerpt.follow(TEXT[:length], cached)
        seen = excerpt.of(TEXT[:length])
        assert len(seen) <= 1024
        assert seen[-10:] == TEXT[length - 10 : length]
        cached, prefilled = seen, prefilled + len(seen) - shared_length(seen, cached)
    assert prefilled < 1.5 * len(TEXT)


def test_a_draft_that_prefills_faster_reads_more():
    target = Costs({1: 0.0625})
    tails = [affordable_tail(target, Costs({}, prefill_per_token=2**-n)) for n in (5, 10, 12)]
    assert tails == [128, 512, 2048]
