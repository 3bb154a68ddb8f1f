use std::time::Duration;

use hurtig::{ErrorKind, connectors::kafka::SchemaRegistry};

use super::*;

pub(super) fn one_that_is_down_is_waited_for_and_makes_no_dead_letter(shared: &Rig<'_>) {
    let mut rig = Rig::new(shared.kafka, &[]);
    let orders = Vec::from_iter((0..100).map(order));
    rig.kafka.create_topic("outage", 1);
    rig.write("outage", rig.avro(), &orders).unwrap();
    rig.python(r#"call("/fail/3", [0])"#);
    assert_eq!(rig.read("outage", rig.avro()).unwrap(), (orders.clone(), Vec::new()));
    rig.python(r#"call("/fail/1000", [0])"#);
    let (register, get) = ("POST /subjects/outage-value/versions", "GET /schemas/ids/1");
    let requests = [register, "POST /fail/3", get, get, get, get, "POST /fail/1000"];
    assert_eq!(requests.map(|_| rig.registry.line()), requests);

    let impatient = |address| Avro::new(SchemaRegistry::new(address).retry_for(Duration::ZERO));
    let error = rig.read::<Order>("outage", impatient(&rig.address)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io);
    assert_says(
        error,
        &format!("cannot reach the schema registry at {}: it answers with status 503", rig.address),
    );
    shared.python(r#"register("x", "string")"#);
    let both = format!("{},{}", rig.address, shared.address);
    assert_eq!(rig.read::<Order>("outage", impatient(&both)).unwrap().1.len(), 100);
    let elsewhere = rig.read::<Order>("outage", Avro::new(format!("{}/typo", shared.address)));
    assert_says(elsewhere.unwrap_err(), "cannot get schema 1");

    shared.kafka.create_topic("large", 1);
    shared.python(r#"produce("large", [b"\0" + (666).to_bytes(4)])"#);
    assert_says(
        shared.read::<Order>("large", shared.avro()).unwrap_err(),
        "sent over 8388608 bytes",
    );

    // The job is cancelled while it waits for a registry that answers nothing.
    rig.registry.signal("STOP");
    let env = environment(1);
    let arrived = Log::default();
    let seen = arrived.clone();
    let sink = KafkaSink::new(&*rig.kafka.address(), "outage").encoded_as(rig.avro());
    env.from_elements(orders)
        .map(move |order| {
            seen.add("order");
            order
        })
        .sink_to("out", sink);
    let job = start(env);
    wait_until("a record is on its way", || arrived.count("order") > 0);
    let error = cancel(job);
    assert_eq!((error.kind(), error.operator()), (ErrorKind::Cancelled, None), "{error}");
}

pub(super) fn tls_and_a_login_work_and_stay_secret(shared: &Rig<'_>) {
    let certificates = xtask::certificates();
    let rig = Rig::new(shared.kafka, &[&certificates.server, &certificates.server_key]);
    let with_login =
        |login| SchemaRegistry::new(&rig.address.replace("//", &format!("//{login}@")));
    rig.kafka.create_topic("secure", 1);
    let registry = SchemaRegistry::new(&rig.address).basic_auth("ada", "s3cr:t@");
    rig.write("secure", Avro::new(registry.tls_authority(&certificates.ca)), &[order(1)]).unwrap();
    for login in ["ada:s3cr:t@", "ada:s3cr%3At%40"] {
        let avro = Avro::new(with_login(login).tls_authority(&certificates.ca));
        assert_eq!(rig.read::<Order>("secure", avro).unwrap().0, [order(1)]);
    }
    for (registry, problem) in [
        (
            with_login("ada:s3cr-wrong").tls_authority(&certificates.ca),
            "401 Unauthorized; check the login",
        ),
        (
            with_login("ada:s3cr:t@").tls_authority(&certificates.other_ca),
            "TLS to the schema registry",
        ),
        (SchemaRegistry::new("ada:s3cr@127.0.0.1:1"), "must be like `http://host:8081`"),
    ] {
        let avro = Avro::new(registry);
        let shown = format!("{avro:?} {}", rig.read::<Order>("secure", avro.clone()).unwrap_err());
        assert_says(&shown, problem);
        assert!(!shown.contains("s3cr") && !shown.contains("YWRh"), "{shown}");
    }
}

pub(super) fn an_example_takes_one_in_its_addresses(rig: &Rig<'_>) {
    ["moved", "raised"].into_iter().for_each(|topic| rig.kafka.create_topic(topic, 1));
    rig.python(
        r#"
moved = register("moved-value", record("Moved", account="string", time="long", amount="double"))
produce("moved", [moved({"account": "ada", "time": 60001, "amount": 1000.5})])"#,
    );
    let (kafka, registry) = (rig.kafka.address(), &rig.address);
    let input = format!("kafka://{kafka}/moved?registry={registry}&end=latest");
    let output = format!("kafka://{kafka}/raised?registry.env=REGISTRY");
    let mut job = command("fraud_rules", &["-p1", "--input", &input, "--output", &output]);
    Process::start(job.env("REGISTRY", registry)).finish().success();
    let shown = rig.python(r#"for own in consume("raised"): print(*own.values())"#);
    assert_eq!(shown, ["large ada 1970-01-01 00:01:00+00:00 1 1000.5"]);
}
