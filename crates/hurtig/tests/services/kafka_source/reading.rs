//! What is read, from where to where.

use hurtig::{
    connectors::kafka::{Bytes, Header, Json, KafkaConnection, Sasl},
    prelude::*,
};

use super::*;

#[test]
fn records_have_keys_headers_tombstones_and_their_order() {
    KAFKA.create_topic("whole", 3);
    let flags = ["-p1", "-K=", "-Z", "-Htrace=1", "-Hflag", "-Htrace=2"];
    produce_on(&KAFKA, "whole", &flags, ["a=[1,2]", "a=", "[3]"]);
    for (partition, codec) in [("-p0", "zstd"), ("-p2", "lz4")] {
        produce_on(
            &KAFKA,
            "whole",
            &[partition, "-z", codec],
            (0..30_000).map(|n| format!("[{n}]")),
        );
    }
    let times = xtask::run(KAFKA.kcat().args(["-C", "-e", "-t", "whole", "-p1", "-f", "%T\n"]));
    for parallelism in [1, 2, 5] {
        let env = environment(parallelism);
        let input = env.read_kafka(source("whole").end_at(Position::Latest));
        let records = input.records::<String, Vec<u32>>(Text, Json).collect();
        let result = run(env);
        let records = grouped(records.take(), |record| record.partition);
        let (first, rest) = records.split_at(30_000);
        let (second, third) = rest.split_at(3);
        for plain in [first, third] {
            let found = Vec::from_iter(plain.iter().map(|own| (own.offset, own.value.clone())));
            assert_same(&found, &Vec::from_iter((0..30_000).map(|n| (n.into(), Some(vec![n])))));
        }
        let parts = second.iter().map(|own| (own.key.as_deref(), own.value.as_deref()));
        let expected = [(Some("a"), Some(&[1, 2][..])), (Some("a"), None), (None, Some(&[3][..]))];
        assert_eq!(Vec::from_iter(parts), expected);
        let flag = Header { name: "flag".to_owned(), value: None };
        for (record, time) in second.iter().zip(times.lines()) {
            assert_eq!(
                record.headers,
                [Header::new("trace", "1"), flag.clone(), Header::new("trace", "2")]
            );
            assert_eq!((&*record.topic, record.timestamp), ("whole", time.parse().ok()));
        }
        let metrics = ["numRecordsIn", "pendingRecords"].map(|name| result.metrics().sum(name));
        assert_eq!(metrics, [Some(60_003), Some(0)]);
    }
}

#[test]
fn it_starts_and_ends_at_each_kind_of_position() {
    create_lasting("places", 2);
    let producer = producer(&[]);
    send(&producer, "places", 0, [10, 20, 30]);
    send(&producer, "places", 1, [15, 25]);
    let address = |options: &str| {
        KafkaSource::from_address(&format!("kafka://{}/places?{options}", KAFKA.address())).unwrap()
    };
    let read = |options| values(address(options)).unwrap().join(" ");
    assert_eq!(read("start=@20&end=1970-01-01T00:00:00.030Z"), "20 25");
    assert_eq!(read("start=0:2&end=latest"), "15 25 30");
    assert_eq!(read("start=latest&end=latest"), "");
    assert_eq!(read("start=committed&end=latest&group=places"), "10 15 20 25 30");

    let state = Scratch::new();
    let env = configured(3, &[("execution.checkpointing.dir", &state.path("state"))]);
    env.read_kafka(address("end=0:1,1:1&group=places")).values(Bytes).discard();
    run(env);
    assert_eq!([0, 1].map(|own| KAFKA.committed_offset("places", "places", own)), [Some(1); 2]);
    assert_eq!(read("start=committed&end=latest&group=places"), "20 25 30");
    assert_eq!(read("end=committed&group=places"), "10 15");

    assert_says(to_end(address("start=0:4")).unwrap_err(), "the partition ends at offset 3");
    assert_says(to_end(address("start=7:0")).unwrap_err(), "topic `places` partition 7");
    assert_says(to_end(address("start=committed")).unwrap_err(), "give the source its `group`");
}

#[test]
fn latest_is_fixed_at_the_first_start_even_if_no_record_comes() {
    KAFKA.create_topic("latest", 2);
    produce("latest", 0, ["old"]);
    let state = Scratch::new();
    let folder = state.path("state");
    let settings =
        [("execution.checkpointing.dir", &*folder), ("execution.checkpointing.interval", "1 h")];
    let source = source("latest").start_at(Position::Latest).group("latest");
    let (job, _) = follow(source.clone(), 2, &settings);
    wait_until("it is saved", || KAFKA.committed_offset("latest", "latest", 0) == Some(1));
    cancel(job);

    KAFKA.grow_topic("latest", 3);
    (0..3).for_each(|partition| produce("latest", partition, [partition]));
    let (job, values) = follow(source, 3, &settings);
    wait_until("they are read", || job.metrics().sum("numRecordsIn") == Some(3));
    job.checkpoint().unwrap();
    assert_eq!(next(3, &job, &values), ["0", "1", "2"]);
}

#[test]
fn a_pattern_finds_new_topics_and_partitions() {
    ["found-a", "not-found-a"].iter().for_each(|topic| KAFKA.create_topic(topic, 1));
    produce("not-found-a", 0, ["other"]);
    let source = KafkaSource::matching(KAFKA.address(), "found-.").discover_every(OFTEN);
    let (job, values) = follow(source.start_at(Position::Latest), 3, &[]);
    KAFKA.grow_topic("found-a", 3);
    KAFKA.create_topic("found-b", 2);
    for (topic, partition) in [("found-a", 0), ("found-a", 2), ("found-b", 0), ("found-b", 1)] {
        produce(topic, partition, [format!("{topic} {partition}")]);
    }
    assert_eq!(next(4, &job, &values), ["found-a 0", "found-a 2", "found-b 0", "found-b 1"]);

    KAFKA.delete_topic("found-b");
    KAFKA.create_topic("found-c", 1);
    produce("found-c", 0, ["later"]);
    assert_eq!(next(1, &job, &values), ["later"]);
}

#[test]
fn metrics_have_the_names_and_meanings_of_flinks_connector() {
    create_lasting("measured", 1);
    send(&producer(&[]), "measured", 0, [10, 20, 30]);
    let (state, letters) = (Scratch::new(), "letters");
    let env =
        configured(1, &[("execution.checkpointing.dir", &state.path("state")), ("rest.port", "0")]);
    let address = format!("kafka://{}/measured?group=measured", KAFKA.address());
    let (source, letters) =
        (KafkaSource::from_address(&address).unwrap(), env.side_output(letters));
    let lists = env.read_kafka(source).dead_letters_to(letters).values::<Vec<u32>>(Json);
    lists.side_output(letters).discard();
    lists.discard();
    let job = start(env);
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let url = format!("http://{}/metrics", job.web_address().unwrap());
    let values = |name: &str| {
        let scraped = agent.get(&url).call().unwrap().body_mut().read_to_string().unwrap();
        let start = format!("flink_taskmanager_job_task_operator_{name}{{");
        let series = scraped.lines().filter(|line| line.starts_with(&start));
        Vec::from_iter(series.map(|line| line.rsplit(' ').next().unwrap().parse::<i64>().unwrap()))
    };
    let of_partition = |name| values(&format!("KafkaSourceReader_topic_partition_{name}"));
    wait_until("all is committed", || {
        of_partition("committedOffset") == [3]
            && values("KafkaSourceReader_commitsSucceeded")[0] > 0
    });
    assert_eq!([of_partition("currentOffset"), of_partition("pendingRecords")], [[2], [0]]);
    let totals = ["pendingRecords", "numRecordsIn", "numRecordsInErrors"].map(values);
    assert_eq!((&*totals[0], totals[1][0], &*totals[2]), (&[0][..], 3, &[3][..]));
    assert!(values("currentFetchEventTimeLag")[0] > 1_000_000_000_000);
    cancel(job);
}

#[test]
fn transactions_at_the_end_stall_neither_a_bounded_read_nor_a_backlog() {
    create_lasting("atomic", 3);
    let producer = producer(&[("transactional.id", "atomic")]);
    producer.init_transactions(HANG).unwrap();
    let begin = |partitions: &[i32], time| {
        producer.begin_transaction().unwrap();
        partitions.iter().for_each(|&own| send(&producer, "atomic", own, [time + i64::from(own)]));
    };
    begin(&[0, 1], 10);
    producer.commit_transaction(HANG).unwrap();
    begin(&[1, 2], 20);
    producer.abort_transaction(HANG).unwrap();
    begin(&[0, 2], 30);

    assert_eq!(to_end(source("atomic")).unwrap(), ["10", "11"]);
    let dirty =
        KafkaConnection::new(&KAFKA.address()).property("isolation.level", "read_uncommitted");
    assert_eq!(to_end(KafkaSource::new(dirty, ["atomic"])).unwrap().len(), 6);

    let env = environment(2);
    let rules =
        env.read_kafka(source("atomic")).values(Text).map(|rule| (rule, Some(String::new())));
    let seen = rules_at_first_record(&env, rules);
    let job = start(env);
    assert_eq!(next(1, &job, &seen), [["10=", "11="]]);
    producer.commit_transaction(HANG).unwrap();
    let metric = |name| job.metrics().sum(name);
    wait_until("all is read", || {
        (metric("numRecordsIn"), metric("currentOffset")) == (Some(4), Some(9))
    });
    assert_eq!(metric("pendingRecords"), Some(0));
}

#[test]
fn a_compacted_topic_of_rules_is_read_to_its_end_before_data() {
    let compact =
        [("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")];
    KAFKA.create_topic_with("compacted", 2, &compact);
    let put = |partition, lines: &[String]| {
        produce_on(&KAFKA, "compacted", &[partition, "-K=", "-Z"], lines)
    };
    put("-p0", &Vec::from_iter((0..1_000).map(|n| format!("{}={n}", ["a", "b"][n % 2]))));
    wait_until("the cleaner has left gaps", || {
        put("-p0", &["b=".to_owned()]);
        let first = xtask::run(KAFKA.kcat().args(["-C", "-c1", "-t", "compacted", "-p0", "-f%o"]));
        first != "0"
    });
    put("-p1", &Vec::from_iter((0..=50_000).map(|n| format!("c={n}"))));

    let env = environment(3);
    let rules = env.read_kafka(source("compacted")).records(Text, Text);
    let seen = rules_at_first_record(&env, rules.map(|rule| (rule.key.unwrap(), rule.value)));
    assert_eq!(next(1, &start(env), &seen), [["a=998", "c=50000"]]);
}

type Change = (String, Option<String>);

fn rules_at_first_record(env: &Environment, rules: Stream<Change>) -> Collected<Vec<String>> {
    struct Show(BroadcastState<String, String>);

    impl BroadcastProcessFunction<(), Change> for Show {
        type Out = Vec<String>;

        fn process_element(
            &mut self,
            (): (),
            ctx: &mut Context,
            out: &mut Collector<Self::Out>,
        ) -> Result {
            out.collect(sorted(
                ctx.broadcast.get(self.0).iter().map(|(key, value)| format!("{key}={value}")),
            ));
            Ok(())
        }

        fn process_broadcast_element(
            &mut self,
            (key, value): Change,
            ctx: &mut BroadcastContext,
            _: &mut Collector<Self::Out>,
        ) -> Result {
            match value {
                Some(value) => ctx.broadcast.get_mut(self.0).insert(key, value),
                None => ctx.broadcast.get_mut(self.0).remove(&key),
            };
            Ok(())
        }
    }

    let both = env.from_elements([()]).connect(rules.broadcast());
    both.process("show", |rt| Ok(Show(rt.broadcast_state("rules")?))).collect()
}

#[test]
fn a_bad_record_fails_the_job_at_its_offset_or_is_set_aside() {
    KAFKA.create_topic("bad", 2);
    xtask::run_with_input(
        KAFKA.kcat().args(["-P", "-t", "bad", "-p1", "-Ha=b"]),
        b"1\nx\n3\n\xFF\n",
    );
    let source = source("bad").end_at(Position::Latest);
    let env = environment(2);
    env.read_kafka(source.clone()).values::<u32>(Json).discard();
    assert_says(failure(env), "failed at topic bad partition 1 offset:1: expected value");

    let env = environment(2);
    let letters = env.side_output("letters");
    let numbers = env.read_kafka(source).dead_letters_to(letters).values::<u32>(Json);
    let (letters, numbers) = (numbers.side_output(letters).collect(), numbers.collect());
    assert_eq!(run(env).metrics().sum("numRecordsInErrors"), Some(2));
    assert_eq!(numbers.take(), [1, 3]);
    let [first, second] = letters.take().try_into().unwrap();
    assert_eq!((first.record.offset, first.record.header("a")), (1, Some(&b"b"[..])));
    assert_eq!(
        second.to_string(),
        "topic bad partition 1 offset:3\tbyte 1 is not valid UTF-8\t\\xFF"
    );
}

#[test]
fn it_reads_over_tls_and_with_each_login() {
    KAFKA.create_topic("secure", 1);
    produce("secure", 0, ["hello"]);
    let files = xtask::certificates();
    let tls = KafkaConnection::new(&KAFKA.tls_address()).tls_authority(&files.ca);
    let sasl = KafkaConnection::new(&KAFKA.sasl_address()).tls_authority(&files.ca);
    let logins = [Sasl::Plain, Sasl::ScramSha256, Sasl::ScramSha512]
        .map(|mechanism| sasl.clone().sasl(mechanism, Kafka::USER, Kafka::PASSWORD));
    for connection in logins.into_iter().chain([tls.tls_identity(&files.client, &files.client_key)])
    {
        assert_eq!(to_end(KafkaSource::new(connection, ["secure"])).unwrap(), ["hello"]);
    }
}
