//! Models and data just past each stated limit, and what they are told.

use crate::support::*;
use manychain::{Error, Model, ModelBuilder};

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|i| line(i) + "\n").collect()
}

fn names(count: usize) -> String {
    (0..count).map(|i| format!("c{i}")).collect::<Vec<_>>().join(", ")
}

fn bracketed(depth: usize) -> String {
    format!("u = {}a{}", "(".repeat(depth), ")".repeat(depth))
}

fn with_parameter(rest: &str) -> String {
    format!("a ~ normal(0, 1)\n{rest}")
}

#[track_caller]
fn assert_refused(builder: ModelBuilder, expected_line: usize, words: &str) {
    match builder.build() {
        Err(error @ Error::Model { line, .. }) => {
            let said = error.to_string();
            assert!(said.contains(words) && line == expected_line, "{words}: line {line}: {said}");
            assert!(said.len() < 10_000, "{words}: the message has {} bytes", said.len());
        }
        other => panic!("{words}: {:?}", other.map(|model| model.dimension())),
    }
}

#[test]
fn models_past_each_limit_are_refused_at_their_line() {
    let calls = lines(200, |i| format!("f{}(x) = f{i}(x)", i + 1));
    let odes = lines(3, |i| format!("f{}(t, z) = ode(f{i}, z, 0, 1)", i + 1));
    let varying = "w[2001] ~ normal(0, 1)\n";
    let cases: [(String, usize, &str); 22] = [
        (format!("#{}", "-".repeat(4_000_000)), 1, "at most 4000000 bytes"),
        (lines(10_000, |_| "loglike += a".into()), 10_001, "at most 10000 statements"),
        (format!("data {}", names(10_000)), 2, "at most 10000 names"),
        (format!("f({}) = 1", names(1001)), 2, "at most 1000 arguments"),
        (bracketed(64), 2, "more than 64 deep"),
        (format!("f0(x) = x\n{calls}u = f200(a)"), 4, "more than 200 deep"),
        ("u = [len([a for j in 0..16]) + len([1][k:]) for k in 0..90000]".into(), 2, "more than 2000000 terms"),
        ("w[170000] ~ normal(0, 1)\nu = poly(a, w)".into(), 3, "more than 5e5 distinct operations"),
        ("w[1000000] ~ normal(0, 1)".into(), 2, "at most 1000000 parameter elements"),
        ("w[3163] ~ normal(0, 1)\nderived u = [w for k in 0..3163]".into(), 3, "at most 10000000 derived elements"),
        ("w[2, 1001] ~ dirichlet(1)".into(), 2, "at most 1000 columns"),
        ("w[10001] ~ normal(0, 1)\nu = outer(w, w)".into(), 3, "the limit is 1e8"),
        ("u = identity(10001)".into(), 2, "the limit is 1e8"),
        ("u = sum(a for k in 0..100000001)".into(), 2, "the limit is 1e8"),
        ("u[0] = a\nu[t] = u[t - 1] for t in 1..100000002".into(), 3, "the limit is 1e8"),
        ("x = [k for k in 0..100001]\nu = columns(x, 1 for k in 0..999)".into(), 3, "the limit is 1e8"),
        ("w[4642] ~ normal(0, 1)\nM = [w for k in 0..4642]\nu = M @ M".into(), 4, "more than 1e11 arithmetic"),
        ("u = sum(sum(sum(sin(i * j + k) for i in 0..4000) for j in 0..4000) for k in 0..4000)".into(), 2, "1e11"),
        (format!("f0(t, z) = sin(z)\n{odes}u = ode(f3, a, 0, 1)"), 6, "more than 1e11 arithmetic"),
        (format!("{varying}u[2001] ~ mvnormal(0, [w for k in 0..2001])"), 3, "at most 2000 rows"),
        (format!("{varying}k(x, y) = exp(-abs(x - y))\nu[2001] ~ gp(0, k, w)"), 4, "at most 2000 rows"),
        (format!("{} = 1\nu = {}", "b".repeat(100_000), "c".repeat(5000)), 3, "unknown name"),
    ];
    for (rest, line, words) in cases {
        assert_refused(Model::builder(&with_parameter(&rest)), line, words);
    }
}

#[test]
fn models_at_the_limits_load() {
    let many = model(&with_parameter(&lines(9999, |_| "loglike += a".into())));
    assert_close(many.log_density(&[2.0]).unwrap().likelihood, 19_998.0, 1e-9, "10,000 statements");
    for (rest, dimension) in [
        (bracketed(63), 1),
        (format!("f({}) = 1", names(1000)), 1),
        ("w[999999] ~ normal(0, 1)".into(), 1_000_000),
        ("w[10000] ~ normal(0, 1)\nu = [w for k in 0..10000]".into(), 10_001),
    ] {
        assert_eq!(model(&with_parameter(&rest)).dimension(), dimension);
    }
}

#[test]
fn data_past_each_limit_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let reading = |columns: &str, file: &str, used: &str| {
        let path = folder.path().join(file);
        Model::builder(&with_parameter(&format!("data {columns} from \"{}\"\nu = [{used}]", path.display())))
    };
    let write_npy = |shape: &str, body: &[u8]| {
        let header = format!("{:117}\n", format!("{{'descr': '|u1', 'fortran_order': False, 'shape': {shape}, }}"));
        std::fs::write(folder.path().join("x.npy"), [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), body].concat())
            .unwrap();
    };
    for shape in ["(100000001,)", "(0, 1000000000000)", "(1000000000000, 0)", "(3000000000, 3000000000)"] {
        write_npy(shape, &[]);
        assert_refused(reading("x", "x.npy", "x"), 2, "the limit is 1e8 elements");
    }

    // Names for one column share its memory, though each is counted.
    std::fs::write(folder.path().join("x.csv"), format!("x\n{}", "1\n".repeat(200_000))).unwrap();
    let aliases = names(5001).replace(',', " = \"x\",") + " = \"x\"";
    assert_refused(reading(&aliases, "x.csv", &names(5001)), 2, "more than 1e9 numbers");

    // Elsewhere a file of this length might be written out in full.
    if cfg!(target_os = "linux") {
        std::fs::File::create(folder.path().join("x.csv")).unwrap().set_len(4_000_000_001).unwrap();
        assert_refused(reading("x", "x.csv", "x"), 2, "the limit is 4000000000");
    }
}

#[test]
#[cfg(all(target_os = "linux", feature = "cli"))]
fn a_cap_on_memory_gives_an_error_and_no_abort() {
    let folder = tempfile::tempdir().unwrap();
    for rest in [
        "loglike += a * identity(10000)",
        "loglike += sum(a * k for k in 0..100000000)",
        "x = [k for k in 0..10000]\nloglike += a * outer(x, x)",
        "w[5000] ~ normal(0, 1)\nloglike += sin(outer(w, w)) @ w",
    ] {
        std::fs::write(folder.path().join("big.model"), with_parameter(rest)).unwrap();
        let output = std::process::Command::new("sh")
            .args(["-c", "ulimit -v 900000 && exec \"$0\" check big.model --threads 1 --device cpu"])
            .arg(env!("CARGO_BIN_EXE_manychain"))
            .current_dir(folder.path())
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains("not enough memory"), "{rest}: {said}");
    }
}
