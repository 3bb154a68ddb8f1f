//! What the monitor says about a job that is stuck or slow.

use std::{
    sync::{Arc, Barrier},
    thread,
    time::Duration,
};

use hurtig::prelude::*;
use serde_json::Value;

use crate::{Web, items, operator, support::*, watched};

#[track_caller]
fn await_concern(web: &Web, text: &str) -> Value {
    web.status_when(|status| {
        items(&status["concerns"]).any(|own| own["text"].to_string().contains(text))
    })
}

#[test]
fn the_slow_operator_of_a_chain_is_the_bottleneck_and_its_source_is_back_pressured() {
    let env = watched(2, &[]);
    let pause = |number| {
        thread::sleep(Duration::from_millis(2));
        number
    };
    env.from_iter(0_u64..)
        .key_by(|number| number % 10 / 9)
        .reduce("quick", |_, next| next)
        .process("slow", move |_| Ok(mapping(pause)))
        .discard();
    let job = start(env);
    let status = await_concern(&Web::of(&job), "`slow` limits the job's speed");
    assert_eq!(status["bottleneck"], operator(&status, "slow")["id"]);
    // It is idle while the workers start, however long that takes.
    Web::of(&job).status_when(|status| {
        let source = &status["stages"][0]["instances"][0];
        source["back_pressured"]["total"].as_u64() > source["idle"]["total"].as_u64()
    });
    await_concern(&Web::of(&job), "The key 0 has ");
    cancel(job);
}

#[test]
fn a_callback_that_does_not_return_and_a_wait_for_a_variable_are_named() {
    let (env, gate) = (watched(2, &[]), Arc::new(Barrier::new(2)));
    let own = Arc::clone(&gate);
    let variable = env.from_elements([1]).process("hang", move |_| {
        let gate = Arc::clone(&own);
        Ok(mapping(move |number: u8| (gate.wait(), number).1))
    });
    let variable = variable.into_broadcast_variable("variable");
    let patient = env.from_elements([2]).with_broadcast_variable(variable);
    patient.process("patient", |_| Ok(mapping(|number: u8| number))).discard();
    let job = start(env);
    await_concern(&Web::of(&job), "of `hang` has not returned for ");
    let status = await_concern(&Web::of(&job), "for its broadcast variables");
    assert!(items(&status["concerns"]).take(2).all(|own| own["is_blocking"] == true));
    gate.wait();
    wait(job).unwrap();
}

#[test]
fn the_input_that_holds_a_watermark_back_is_marked() {
    let (env, servers) = (watched(2, &[]), [Server::new(), Server::new()]);
    let [ahead, behind] = [0, 1].map(|index| {
        let times =
            env.read_text(TextSource::socket(&servers[index].address())).parse(fields::<(i64,)>);
        times.assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |(time,)| *time)
    });
    ahead.union(behind).key_by(|_| 0).reduce("meet", |a, _| a).discard();
    let job = start(env);
    let mut peers = servers.each_ref().map(Server::accept);
    for (times, slowest) in [([500, 100], 1), ([600, 900], 0)] {
        peers.iter_mut().zip(times).for_each(|(peer, time)| peer.send(format!("{time}\n")));
        let status = Web::of(&job).status_when(|status| {
            let instances = &items(&status["stages"]).last().unwrap()["instances"];
            let has_both =
                |own: &Value| (0..2).all(|at| own["inputs"][at]["watermark"] == times[at] - 1);
            items(instances).all(has_both)
        });
        let inputs = &items(&status["stages"]).last().unwrap()["inputs"];
        assert_eq!(
            [0, 1].map(|at| inputs[at]["holds_watermark"] == true),
            [0, 1].map(|at| at == slowest)
        );
        assert_says(&status["watermark_holders"], &servers[slowest].address());
    }
    cancel(job);
}

#[test]
fn a_missing_process_is_named() {
    let hosts = Hosts::new(2);
    let mut first = hosts.start(command("keyed_sum", &["--web", "0"]), 0);
    let line = first.wait_for_log("the monitor is at");
    let web = Web::at(line.split_once("http://").unwrap().1);
    let status = await_concern(&web, &hosts.0[1]);
    assert_eq!(status["state"], "INITIALIZING");
    assert_ne!(status["processes"][0]["host"], "");
    assert_eq!([web.try_get("/health").0, web.try_get("/ready").0], [200, 503]);
    all_succeed(vec![first, hosts.start(command("keyed_sum", &[]), 1)]);
}
