"""Boundary cases for batch mode."""

from ..vocabulary import I64_MAX, I64_MIN, case, element, labelled, script, spec, window

KEYED = spec("process", keyed=True, on_timer=[["context"], ["value_get"]])
TUMBLING = spec("tumbling", size=10)
SCATTERED = [element("a", ts, ts) for ts in (25, 3, 12, 1, 19, 7)] + [element("b", 4, 40)]
TIED = [
    labelled("a", 9, 1, "fourth"),
    labelled("a", 2, 5, "second"),
    labelled("b", 0, 7, "alone"),
    labelled("a", -4, 1, "first"),
    labelled("a", 5, 5, "third"),
]

DESIGNED = {
    "no_elements_for_timers": case(KEYED),
    "no_elements_for_windows": case(window(TUMBLING, keyed=False)),
    "no_elements_for_a_sum": case(spec("rolling", function="sum")),
    "elements_come_by_timestamp_under_the_least_watermark": case(
        KEYED, *(script(key, ts, ["context"]) for ts in (5, -3, 2**40, 0) for key in "ab")
    ),
    "timers_fire_after_the_last_element_of_their_key": case(
        KEYED,
        script("a", 50, ["value_set", 2], ["emit", 50]),
        script("b", 2, ["timer_set", 3], ["value_get"]),
        script("a", 1, ["value_set", 1], ["timer_set", 9], ["timer_set", 5], ["timer_set", 9]),
    ),
    "timers_at_the_ends_of_time": case(
        KEYED, script("a", 1, ["timer_set", I64_MAX], ["timer_set", I64_MIN + 2], ["timer_set", 0])
    ),
    "a_later_element_deletes_a_timer_that_is_long_due": case(
        KEYED,
        script("a", 99, ["timer_delete", 5]),
        script("a", 1, ["timer_set", 5], ["timer_set", 6]),
        script("b", 1, ["timer_set", 5]),
    ),
    "timers_set_by_timers_are_dropped": case(
        spec("process", keyed=True, on_timer=[["timer_set_relative", 1, 100]]),
        script("a", 1, ["timer_set", 5], ["timer_set", 6], ["timer_set", 20]),
        script("b", 1, ["timer_set", 7]),
    ),
    "timers_deleted_by_timers_do_not_fire": case(
        spec("process", keyed=True, on_timer=[["timer_delete_relative", 1]]),
        script("a", 1, *(["timer_set", time] for time in (5, 6, 7, 9))),
    ),
    "no_key_sees_the_state_of_another": case(
        KEYED,
        *(
            script(
                key,
                1,
                ["value_get"],
                ["list_get"],
                ["map_entries"],
                ["reducing_get"],
                ["value_set", 1],
                ["list_add", 2],
                ["map_put", "p", 3],
                ["reducing_add", 4],
            )
            for key in "abcd"
        ),
    ),  # fmt: skip
    "two_inputs_are_merged_by_timestamp": case(
        spec("co_process", keyed=True, on_timer=[["context"]]),
        script("a", 4, ["context"]),
        script("a", 1, ["context"], ["timer_set", 2]),
        script("a", 6, ["context"], on=2),
        script("a", 3, ["context"], on=2),
        script("b", 3, ["context"], ["timer_set", 2], on=2),
    ),
    "all_rules_come_before_keyed_data": case(
        spec("broadcast_process", keyed=True, on_timer=[["rule_entries"]]),
        script("a", 1, ["rule_entries"], ["value_set", 1], ["timer_set", 2], ["context"]),
        script("", 9, ["rule_put", "p", 1], ["keys_get"], on=2),
        script("", 5, ["rule_put", "p", 2], ["rule_put", "q", 3], on=2),
    ),
    "all_rules_come_before_other_data": case(
        spec("broadcast_process", keyed=False),
        script("a", 1, ["rule_entries"], ["context"]),
        script("r", 9, ["rule_put", "p", 1], ["context"], on=2),
        script("r", 5, ["rule_put", "p", 2], on=2),
        parallelism_one=True,
    ),
    "no_element_is_late": case(window(TUMBLING, late_output=True), *SCATTERED),
    "lateness_causes_no_second_firing": case(
        window(TUMBLING, lateness=5, count_firings=True), *SCATTERED
    ),
    "equal_timestamps_are_all_counted": case(
        window(TUMBLING, "aggregate"), *(element("a", ts, 1) for ts in (9, 10, 9, 9, 10))
    ),
    "count_windows_fill_in_timestamp_order": case(window(spec("count", size=4)), *SCATTERED),
    "a_continuous_trigger_fires_early_only_once": case(
        window(spec("tumbling", size=30), trigger=spec("continuous", interval=4)), *SCATTERED
    ),
    "a_continuous_trigger_ends_on_the_global_window": case(
        window(spec("global"), trigger=spec("continuous", interval=4)), *SCATTERED
    ),
    "a_join_with_an_empty_side": case(spec("interval_join", lower=-5, upper=5), *SCATTERED),
    **{
        f"final_{function}": case(spec("rolling", function=function), *TIED)
        for function in ("reduce", "sum", "min", "max", "min_by", "max_by")
    },
    "final_max_by_where_the_last_wins": case(
        spec("rolling", function="max_by", last_wins=True), *TIED
    ),
}

CASES = {name: {"batch": True, **content} for name, content in DESIGNED.items()}
