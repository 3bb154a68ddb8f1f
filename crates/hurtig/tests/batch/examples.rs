//! The examples against sequential programs, at parallelism 1 and 3 and on two processes.

use std::collections::BTreeMap;

use crate::support::*;

/// Each layout's lines, as words.
fn outputs(example: &str, input: &str, flags: &[&str]) -> impl Iterator<Item = Vec<Vec<String>>> {
    let layouts: [&[&str]; 3] =
        [&["-p1"], &["-p3", "-Dtaskmanager.memory.managed.size=256kb"], &["-p2", "--processes=2"]];
    layouts.into_iter().map(move |layout| {
        let scratch = Scratch::new();
        let (input, output) = (scratch.write("in", input), scratch.path("out"));
        let ending =
            execute(example, &[&["--input", &input, "--output", &output], layout, flags].concat());
        assert_eq!(ending.code, Some(0), "{layout:?}: {}", ending.stderr);
        committed_lines(&output)
            .iter()
            .map(|line| line.split(' ').map(str::to_owned).collect())
            .collect()
    })
}

fn numbers(lines: Vec<Vec<String>>) -> BTreeMap<i64, Vec<f64>> {
    let count = lines.len();
    let parse = |line: Vec<String>| {
        (line[0].parse().unwrap(), line[1..].iter().map(|own| own.parse().unwrap()).collect())
    };
    let parsed = BTreeMap::from_iter(lines.into_iter().map(parse));
    assert_eq!(parsed.len(), count, "a line is repeated");
    parsed
}

#[track_caller]
fn assert_close(
    actual: BTreeMap<i64, Vec<f64>>,
    expected: &BTreeMap<i64, Vec<f64>>,
    tolerance: f64,
) {
    assert_same(&Vec::from_iter(actual.keys()), &Vec::from_iter(expected.keys()));
    for ((key, own), model) in actual.iter().zip(expected.values()) {
        assert!(
            own.iter().zip(model).all(|(a, b)| (a - b).abs() <= tolerance),
            "{key}: {own:?}, not {model:?}"
        );
    }
}

fn edges(count: u64, vertices: u64) -> Vec<(i64, i64)> {
    let vertex = |n, end| (mix(n, end) % vertices) as i64 - 9;
    (0..count).map(|n| (vertex(n, 0), vertex(n, 1) / (1 + n as i64 % 3))).collect()
}

fn text(pairs: &[(i64, i64)]) -> String {
    pairs.iter().map(|(a, b)| format!("{a} {b}\n")).collect()
}

#[test]
fn empty_input_gives_empty_output() {
    for example in ["word_count", "k_means", "page_rank", "connected_components"] {
        outputs(example, "", &[]).for_each(|lines| assert_eq!(lines.len(), 0, "{example}"));
    }
}

#[test]
fn word_count_counts() {
    let word = |n| format!("Wörd{}", mix(n, 1) % (1 + n % 3_000));
    let input = String::from_iter((0..30_000).map(|n| word(n) + ["\n", ", ", " "][n as usize % 3]));
    let mut model = BTreeMap::<_, u64>::new();
    (0..30_000).for_each(|n| *model.entry(word(n).to_lowercase()).or_default() += 1);
    let model =
        Vec::from_iter(model.into_iter().map(|(word, count)| vec![word, count.to_string()]));
    outputs("word_count", &input, &[]).for_each(|lines| assert_same(&sorted(lines), &model));
}

/// Its least vertex is at one end. The number of vertices must be a prime.
fn path(vertices: i64) -> impl Iterator<Item = (i64, i64)> {
    let along = move |step: i64| 10_000 + step * 7_919 % vertices;
    (1..vertices).map(move |step| (along(step - 1), along(step)))
}

#[test]
fn a_path_that_takes_thousands_of_supersteps_is_one_component() {
    let model = (10_000..12_003).map(|vertex| (vertex, vec![10_000.0])).collect();
    // The first layout will do, since a debug build is slow at supersteps in the others.
    let lines = outputs("connected_components", &text(&Vec::from_iter(path(2_003))), &[]).next();
    assert_close(numbers(lines.unwrap()), &model, 0.0);
}

#[test]
fn connected_components_are_those_of_a_flood() {
    let edges = Vec::from_iter(edges(3_000, 4_000).into_iter().chain(path(211)));
    let mut neighbours = BTreeMap::<_, Vec<_>>::new();
    for (a, b) in edges.iter().flat_map(|&(a, b)| [(a, b), (b, a)]) {
        neighbours.entry(a).or_default().push(b);
    }
    let mut model = BTreeMap::new();
    while let Some((&least, _)) = neighbours.first_key_value() {
        let mut reached = vec![least];
        while let Some(vertex) = reached.pop() {
            reached.extend(neighbours.remove(&vertex).into_iter().flatten());
            model.insert(vertex, vec![least as f64]);
        }
    }
    outputs("connected_components", &text(&edges), &[])
        .for_each(|lines| assert_close(numbers(lines), &model, 0.0));
}

#[test]
fn page_rank_is_that_of_the_power_method() {
    let links = edges(2_000, 700);
    let mut ranks = BTreeMap::from_iter(links.iter().flat_map(|&(a, b)| [(a, 0.0), (b, 0.0)]));
    let (count, mut degrees) = (ranks.len() as f64, BTreeMap::<_, f64>::new());
    links.iter().for_each(|link| *degrees.entry(link.0).or_default() += 1.0);
    for _ in 0..150 {
        let passed_on: f64 = degrees.keys().map(|page| ranks[page]).sum();
        let mut next =
            BTreeMap::from_iter(ranks.keys().map(|&page| (page, (1.0 - 0.85 * passed_on) / count)));
        links.iter().for_each(|(a, b)| *next.get_mut(b).unwrap() += 0.85 * ranks[a] / degrees[a]);
        ranks = next;
    }
    let model = ranks.into_iter().map(|(page, rank)| (page, vec![rank])).collect();
    outputs("page_rank", &text(&links), &[])
        .for_each(|lines| assert_close(numbers(lines), &model, 1e-8));
}

#[test]
fn k_means_is_lloyds_algorithm() {
    let points = edges(5_000, 1_000);
    let mut centroids =
        Vec::from_iter(points[..5].iter().map(|&(x, y)| vec![x as f64, y as f64, 0.0]));
    for _ in 0..12 {
        let mut sums = vec![vec![0.0; 3]; 5];
        for (x, y) in points.iter().map(|&(x, y)| (x as f64, y as f64)) {
            let distance =
                |&id: &usize| (centroids[id][0] - x).powi(2) + (centroids[id][1] - y).powi(2);
            let sum = &mut sums[(0..5).min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap()];
            *sum = vec![sum[0] + x, sum[1] + y, sum[2] + 1.0];
        }
        centroids =
            sums.into_iter().map(|sum| vec![sum[0] / sum[2], sum[1] / sum[2], sum[2]]).collect();
    }
    let model = (0..).zip(centroids).collect();
    outputs("k_means", &text(&points), &["-k5", "--supersteps=12"])
        .for_each(|lines| assert_close(numbers(lines), &model, 1e-6));
}

#[test]
fn k_means_starts_from_different_points() {
    let model = BTreeMap::from([(0, vec![1.0, 0.0, 3.0]), (1, vec![9.0, 0.0, 1.0])]);
    outputs("k_means", "1 0\n1 -0\n1 0\n9 0\n", &["-k2"])
        .for_each(|lines| assert_close(numbers(lines), &model, 0.0));
}

#[test]
fn k_means_refuses_a_point_whose_distances_it_cannot_compute() {
    for bad in ["NaN 0", "0 inf", "-1e200 0"] {
        let scratch = Scratch::new();
        let input = scratch.write("in", format!("1 1\n{bad}\n"));
        assert_says(execute("k_means", &["--input", &input]).failure(), "in:2: a coordinate");
    }
}
