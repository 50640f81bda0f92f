//! The commands that work on saved runs: their tables, their files and their refusals.
#![cfg(feature = "cli")]

use crate::command::{json, manychain};
use crate::support::*;

fn table(text: &str) -> (Vec<String>, Vec<Vec<String>>) {
    let records = csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes()).into_records();
    let mut rows: Vec<Vec<String>> = records.map(|row| row.unwrap().iter().map(String::from).collect()).collect();
    (rows.remove(0), rows)
}

#[test]
fn runs_merge_compare_and_export() {
    let folder = tempfile::tempdir().unwrap();
    let here = folder.path();
    for arguments in ["line --seed 1 --out a", "line --seed 2 --out b", "line_informed --seed 3 --out c"] {
        json(here, &format!("nested {arguments} --live 500"));
    }
    let merged = json(here, "merge a b --out ab");
    assert!(merged["merged"]["agree"] == true && merged == json(here, "summary ab"));
    assert!(manychain(here, "summary ab").out.contains("merged from 2 runs, which agree"));
    let compared = json(here, "compare ab c");
    assert!(
        compared["runs"][0]["log_evidence"] == merged["log_evidence"]
            && compared["runs"][1]["probability"]["mean"].as_f64() > Some(0.9)
    );
    assert!(manychain(here, "compare ab c").out.contains("p_loo"));

    let (mean, number) =
        (merged["parameters"]["m"]["mean"].as_f64().unwrap(), |cell: &String| cell.parse::<f64>().unwrap());
    let (heading, rows) = table(&manychain(here, "export ab --weighted").out);
    assert_eq!(heading, ["weight", "m", "c", "sigma", "logL"]);
    assert_close(rows.iter().map(|row| number(&row[0]) * number(&row[1])).sum(), mean, 1e-12, "weighted");
    let resampled = manychain(here, "export ab");
    let (found, sd) = mean_and_sd(&table(&resampled.out).1.iter().map(|row| number(&row[0])).collect::<Vec<_>>());
    assert!(resampled.err.contains("resampled") && (found - mean).abs() < 0.1 * sd);
    assert_eq!(table(&manychain(here, "export ab --draws 7").out).1.len(), 7);
    assert_eq!(manychain(here, "export ab --out ab.nc").status, 0);
    assert_eq!(std::fs::read(here.join("ab.nc")).unwrap(), std::fs::read(here.join("ab/run.nc")).unwrap());

    for (arguments, words) in [
        ("merge a c --out left", "a and c are of different models"),
        ("merge ab b --out left", "seed 2"),
        ("merge a b --out c", "never overwrites"),
        ("resume ab --depth 30", "no checkpoint"),
        ("export a --out ab.nc", "already"),
        ("export a --draws 0 --out left", "from 1"),
        ("export a --pointwise --out left", ".nc"),
    ] {
        let outcome = manychain(here, arguments);
        assert!(outcome.status == 2 && outcome.err.contains(words), "{arguments}: {}", outcome.err);
    }
    assert!(!here.join("left").exists() && here.join("ab.nc").exists());
}

#[test]
fn a_missing_partial_or_foreign_folder_is_bad_input_to_every_command() {
    let folder = tempfile::tempdir().unwrap();
    let here = folder.path();
    json(here, "nested line --live 50 --out good");
    for (name, file) in [("foreign", "summary.json"), ("partial", "run.model"), ("other", "notes.txt")] {
        std::fs::create_dir(here.join(name)).unwrap();
        std::fs::write(here.join(name).join(file), "{}").unwrap();
    }
    for run in ["missing", "foreign", "partial", "other"] {
        for command in ["summary", "resume", "flow", "export", "compare good", "merge --out new good"] {
            let outcome = manychain(here, &format!("{command} {run}"));
            assert!(
                outcome.status == 2 && outcome.out.is_empty() && outcome.err.contains(run),
                "{command}: {}",
                outcome.err
            );
        }
    }
}

#[test]
fn users_text_stays_text_in_every_format() {
    let folder = tempfile::tempdir().unwrap();
    let here = folder.path();
    let source = "data g, y from \"d.csv\"\na[g] ~ normal(0, 1)\nlp ~ normal(0, 1) \"=1+\\sigma\"\nk ~ normal(0, 1e-9) \"\\input{x}\"\ny ~ normal(a[g], 1)";
    std::fs::write(here.join("m"), source).unwrap();
    std::fs::write(here.join("d.csv"), "g,y\n=cmd,1\n\"<b>|%_,\",2\n").unwrap();
    json(here, "sample m --chains 4 --draws 200 --sampler coordinate --seed 1 --out run");
    let show = |format: &str| manychain(here, &format!("summary run --format {format}")).out;
    let (_, rows) = table(&show("csv"));
    assert!(rows[1][0] == "a[<b>|%_,]" && rows[2][1] == r"'=1+\sigma", "{rows:?}");
    assert!(show("markdown").contains(r"| a\[\<b\>\|%\_,\] | "), "{}", show("markdown"));
    let latex = show("latex");
    let wanted = [r"a[$<$b$>$$|$\%\_,] & ", r"$=1+\sigma$ & ", "\nk & ", r"\times 10^{-9}]$"];
    assert!(wanted.iter().all(|words| latex.contains(words)) && !latex.contains("input"), "{latex}");
    let (heading, rows) = table(&manychain(here, "export run").out);
    assert_eq!(heading, ["chain", "draw", "a[=cmd]", "a[<b>|%_,]", "lp", "k", "lp_"]);
    assert!(rows.len() == 800 && rows[201][..2] == ["1", "1"]);
}

#[test]
fn the_terminal_shows_histograms_and_folds_long_vectors() {
    let folder = tempfile::tempdir().unwrap();
    let source = "u ~ exponential(1)\nx[60] ~ normal(0, 1)";
    std::fs::write(folder.path().join("m"), source).unwrap();
    let text = manychain(folder.path(), "sample m --chains 16 --draws 500 --seed 1").out;
    let bars: Vec<char> =
        text.lines().find(|line| line.starts_with("u ")).unwrap().chars().filter(|c| ('▁'..='█').contains(c)).collect();
    assert!(bars.len() == 12 && bars[0] == '█' && bars[11] == '▁', "{text}");
    // Its 5% quantile is 0.051, and its sd 1.
    assert!(text.lines().any(|line| line.starts_with("u ") && line.contains("[0.0")), "{text}");
    assert!(text.contains("x[59]") && !text.contains("x[30]") && text.contains("52 more"), "{text}");
}

#[test]
fn every_command_has_an_example_and_is_completed() {
    let folder = tempfile::tempdir().unwrap();
    let (help, completions) =
        (manychain(folder.path(), "--help").out, manychain(folder.path(), "completions bash").out);
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<&str> =
        listed.filter_map(|line| line[2..].split(' ').next()).filter(|name| !["", "help"].contains(name)).collect();
    assert!(commands.len() >= 12, "{help}");
    for command in commands {
        assert!(manychain(folder.path(), &format!("{command} --help")).out.contains(&format!("manychain {command}")));
        assert!(manychain(folder.path(), &format!("{command} -h")).out.contains("Example: "), "{command}");
        assert!(completions.contains(&format!("manychain,{command})")), "{command}");
    }
}
