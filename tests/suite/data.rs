//! Files as people save them.

use manychain::{Model, Result};

fn load(name: &str, bytes: &[u8], source: &str) -> Result<Model> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), bytes).unwrap();
    Model::builder(source).data_file(folder.path().join(name)).build()
}

/// 1.5 * 3 + 2 * -40 for the right table.
fn dot(name: &str, bytes: &[u8]) -> Result<f64> {
    Ok(load(name, bytes, "data x, y\np ~ flat()\nloglike += x * y")?.log_density(&[0.0])?.likelihood)
}

#[test]
fn every_form_of_a_table_gives_the_same_numbers() {
    let tables = [
        "x,y\n1.5,3\n2,-40\n",
        "\u{feff}x,y\r\n1.5,3\r\n2,-40",
        "x,y\r1.5,3\r2,-40\r",
        "A plot of x against y\nx and y, measured\n\nx,y\n\n1.5,3\n,\n2,-40\n\n",
        "# x y are in metres\n# x y\n 1.5   3\n# a remark\n 2\t-4e1 \n",
        "#x\ty\n1.5\t3\n2\t-40\n",
        "x;y\n1,5;3\n2;-40\n",
        "x\ty\n1,5\t3\n2\t\u{2212}40\n",
        " X , \"Y\" ,note,\n1.5, 3,\"a, b\",\n2,-40,,\n",
        "\"\",\"y\",\"x\"\n\"1\",3,1.5\n\"2\",-40,2\n",
        "\"x\" \"y\"\n\"1\" 1.5 3\n\"2\" 2 -40\n",
        "\"\";\"x\";\"y\"\n\"1\";1,5;3\n\"2\";2;-40\n",
        ",x,y\n0,1.5,3\n1,2.0,-40\n",
        "% gain: 2\n// model: x\n[Data]\nx,y\n1.5,3\n2,-40\n",
        "X,x,y\n9,1.5,3\n9,2,-40\n",
        "# x, y\n1.5 3\n2 -40\n",
        "# y against x\nx y z\n1.5 3 0\n2 -40 0\n",
    ];
    for table in tables {
        assert_eq!(
            dot("t.csv", table.as_bytes()).unwrap_or_else(|error| panic!("{table:?}: {error}")),
            -75.5,
            "{table:?}"
        );
    }
    let utf16: Vec<u8> = "\u{feff}x\ty\r\n1.5\t3\r\n2\t-40\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(dot("t.txt", &utf16).unwrap(), -75.5);
    assert_eq!(dot("t.csv", b"x,y,site\n1.5,3,K\xf6ln\n2,-40,Bonn\n").unwrap(), -75.5);
    assert_eq!(dot("t.json", br#"{"y": [3, -40], "x": [1.5, 2], "unused": null}"#).unwrap(), -75.5);
}

#[test]
fn bad_files_name_the_place() {
    let cases = [
        ("t.csv", "title\n\nx,y\n1,2\n\n3,\n", "line 6: the cell in column `y` is empty"),
        ("t.csv", "x,y\r\n1,2\r\nNA,4\r\n", "line 3: column `x` has \"NA\""),
        ("t.csv", "x,y\n1,2\n3,4O\n", "line 3: column `y` has \"4O\", which is not a number"),
        ("t.csv", "x,y\n1,2\n3\n", "line 3 does not fit"),
        ("t.csv", "x,y\n1,5,2\n", "line 2 does not fit"),
        ("t.csv", "x,y\n\"1,500\",2\n", "decimals or thousands"),
        ("t.csv", "x;y\n1.500;2,5\n", "could mark thousands"),
        ("t.csv", "x,y\n1,2\n#3,4\n", "line 3 could be a comment or a row"),
        ("t.csv", "x,y,z\n1,2,\"a\n3,4,b\n", "line 2: a quote is never closed"),
        ("t.csv", "x,y,x\n1,2,3\n", "more than one column"),
        ("t.csv", "x,y\n", "no rows"),
        ("t.csv", ",x,y\na,1,2\nb,3,4\nTotal,4,6\n", "line 4: column `x` has \"4\", the total"),
        ("t.csv", "x\n1\n\"\"\n3\n", "line 3: the cell in column `x` is empty"),
        ("t.csv", "x,y\n1,2\n#N/A,4\n", "a missing value"),
        ("t.csv", "# t x y\n# x vs y\n1 2 3\n", "could each be the header"),
        ("t.csv", "x (s),y [m]\n1,2\n", "write `x = \"x (s)\"`"),
        ("t.csv", "x y\n1 1.5 3\n", "row names"),
        ("t.npz", "PK\0\0", "not a text file"),
        ("t.csv", "x,z\n1,2\n", "nothing named `y`; it has \"x\", \"z\""),
        ("t.json", r#"{"x": [1, null], "y": [1, 2]}"#, "`x` at index [1]"),
        ("t.json", r#"{"x": [[1], [1, 2]], "y": 1}"#, "row 1 has 2 values"),
        ("t.json", "{\n\"x\": [1,]}", "line 2"),
        ("x.npy", "not numpy", "cannot read"),
    ];
    for (name, text, words) in cases {
        let error = dot(name, text.as_bytes()).unwrap_err();
        assert!(
            error.is_bad_input() && error.to_string().contains(words) && error.to_string().contains(name),
            "{text:?}: {error}"
        );
    }
}

#[test]
fn labels_stay_as_they_were_written() {
    let names = |table: &str| load("t.csv", table.as_bytes(), "data g\na[g] ~ flat()").unwrap().column_names();
    assert_eq!(names("g\n東京\nNA\n東京\n"), ["a[東京]", "a[NA]"]);
    assert_eq!(names("g\n10\n2.0\n"), ["a[2]", "a[10]"]);
    assert_eq!(names("g\nK\u{f6}ln\nKo\u{308}ln\n"), ["a[Köln]"]);
    assert!(
        load("t.csv", b"g\nNorth\nnorth.\n", "data g\na[g] ~ flat()").unwrap().warnings()[0].contains("kept apart")
    );
    assert_eq!(names("g\n1.10\n1.1\n"), ["a[1.1]", "a[1.10]"]);
    let long = load("t.json", br#"{"g": [9007199254740993, 9007199254740992]}"#, "data g\na[g] ~ flat()").unwrap();
    assert_eq!(long.column_names(), ["a[9007199254740992]", "a[9007199254740993]"]);
    assert_eq!(
        names("g\n5853498713190525697\n5853498713190525696\n"),
        ["a[5853498713190525696]", "a[5853498713190525697]"]
    );
}

#[test]
fn any_header_can_be_given_a_name() {
    let source =
        "data t = \"Δt (µs)\", f = \"Flux, Öl [mJy]\", again = \"δT (μs)\"\np ~ flat()\nloglike += t * f + again";
    for table in ["Δt (µs),\"Flux, Öl [mJy]\"\n2,3\n", "Flux, O\u{308}l [mJy]\t Δt (µs)\n3\t2\n"] {
        let model = load("t.csv", table.as_bytes(), source).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(model.log_density(&[0.0]).unwrap().likelihood, 8.0, "{table}");
    }
}

#[test]
fn a_missing_label_is_not_a_group() {
    let read = |table: &str| load("t.csv", table.as_bytes(), "data g\na[g] ~ flat()");
    for table in ["\"\",\"g\"\n\"1\",\"a\"\n\"2\",NA\n", "g\na\nNaN\n", "g\na\n#N/A\n"] {
        let error = read(table).unwrap_err().to_string();
        assert!(error.contains("line 3: column `g`") && error.contains("a missing value"), "{table}: {error}");
    }
    assert!(read("g\nZA\nNA\n").unwrap().warnings()[0].contains("`NA` is taken as a label"));
}

fn npy(description: &str, values: Vec<u8>) -> Vec<u8> {
    [&b"\x93NUMPY\x01\x00\x76\x00"[..], format!("{description:<117}\n").as_bytes(), &values].concat()
}

#[test]
fn npy_files_of_any_order_and_type_are_read() {
    let rows = npy(
        "{'descr': '<f8', 'fortran_order': False, 'shape': (2, 3), }",
        (1..=6).flat_map(|i| f64::from(i).to_le_bytes()).collect(),
    );
    let columns = npy(
        "{'descr': '>i4', 'fortran_order': True, 'shape': (2, 3), }",
        [1i32, 4, 2, 5, 3, 6].iter().flat_map(|i| i.to_be_bytes()).collect(),
    );
    let source = "data X\np ~ flat()\nloglike += [1, 1000] * (X @ [1, 10, 100])";
    for file in [&rows, &columns] {
        assert_eq!(load("any.npy", file, source).unwrap().log_density(&[0.0]).unwrap().likelihood, 654_321.0);
    }
    assert!(load("any.npy", &rows[..140], source).unwrap_err().is_bad_input());
}
