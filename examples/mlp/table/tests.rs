use super::*;

/// Twelve rows, from `0.5,0,cat` to `11.5,-11,dog`.
fn body() -> String {
    (0..12).map(|i| format!("{i}.5,{},{}\n", -i, ["cat", "dog"][i as usize % 2])).collect()
}

fn clean() -> String {
    format!("size,depth,kind\n{}", body())
}

fn expected() -> Samples {
    let sample = |i: usize| Sample { features: vec![i as f64 + 0.5, -(i as f64)], class: i % 2 };
    Samples((0..12).map(sample).collect())
}

fn labelled(label: &str) -> Layout {
    Layout { label: Some(label.into()), header: None }
}

#[track_caller]
fn assert_refused(text: impl AsRef<[u8]>, layout: &Layout, message: &str) {
    let error = format!("{:#}", parse(text.as_ref(), layout).unwrap_err());
    assert!(error.contains(message) && !error.contains('\n'), "{error}");
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let clean = clean();
    for text in [
        clean.clone(),
        body(),
        format!("\u{feff}{}", body()),
        format!("Pets, by size\n\nIn metres,,\n{clean}"),
        format!("2023,depth,kind\n{}", body()),
        clean.replace(',', "\t"),
        clean.replace(',', ";").replace('.', ","),
        body().replace(',', ";").replace('.', ","),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\n\n,,\n"),
        format!(",{}", clean.replace('\n', ",,\n,")),
        clean.replace("kind", "kind,notes"),
        clean.replace("size", "size,notes").replace(".5", ".5,"),
        clean.replace(',', " , "),
        clean.replace("dog", "\"dog; big, brown\""),
        clean.replacen("dog", " \"DOG\" ", 2),
        clean.replacen("cat", "1.0", 2).replace("cat", "1").replace("dog", "2"),
    ] {
        assert_eq!(parse(text.as_bytes(), &Layout::default()).unwrap(), expected(), "{text}");
    }
}

#[test]
fn the_label_is_chosen_by_name_or_number() {
    let label_first = |line: &str| {
        let (features, label) = line.rsplit_once(',').unwrap();
        format!("{label},{features}\n")
    };
    let text: String = clean().lines().map(label_first).collect();
    for label in ["KIND", "1"] {
        assert_eq!(parse(text.as_bytes(), &labelled(label)).unwrap(), expected());
    }
    for label in ["colour", "0", "4"] {
        assert_refused(&text, &labelled(label), r#"column 1 ("kind"), column 2 ("size")"#);
    }
    assert_refused(text.replace("size", "Kind"), &labelled("kind"), "columns 1 and 2");
}

#[test]
fn a_bad_cell_is_named_by_its_line_in_the_file_and_its_column() {
    for (row, message) in [
        ("1,deep,cat", r#"line 17, column 2 ("depth"): "deep" is not a number"#),
        ("1,NaN,cat", r#"line 17, column 2 ("depth"): "NaN" is not a finite"#),
        ("1e99,1,cat", r#"line 17, column 1 ("size"): "1e99" is not a finite"#),
        ("1,1,inf", r#"line 17, column 3 ("kind"): "inf" is not a finite"#),
        (",1,cat", r#"line 17, column 1 ("size"): the cell is empty"#),
        ("1,1,", r#"line 17, column 3 ("kind"): nothing is there"#),
        ("1,1,cat,1", "line 17 has 4 cells"),
        ("1,1,\"cat\n2,2,dog", "line 17, column 3 (\"kind\"): the label \"cat\\n2,2,dog\" runs"),
        ("\"1,234\",1,cat", r#"line 17, column 1 ("size"): "1,234" is ambiguous; write 1234"#),
    ] {
        for ending in ["\n", "\r\n", "\r"] {
            let text = format!("Pets\n\n{}\n{row}\n", clean()).replace('\n', ending);
            assert_refused(text, &Layout::default(), message);
        }
    }
}

#[test]
fn a_bad_first_row_is_not_taken_for_a_header_or_a_title() {
    for row in ["1,deep,cat", "1,1", "1,cat", "1"] {
        assert_refused(format!("{row}\n{}", body()), &Layout::default(), "line 1, column ");
    }
}

#[test]
fn a_first_row_that_may_be_either_needs_the_option() {
    let text = format!("2023,2024,kind\n{}", body());
    assert_refused(&text, &Layout::default(), "--header");
    let read = |header| parse(text.as_bytes(), &Layout { label: None, header }).unwrap();
    assert_eq!(read(Some(true)), expected());
    assert_eq!(read(Some(false)).0[0].features, [2023.0, 2024.0]);
}

#[test]
fn other_cells_settle_whether_a_mark_is_decimal() {
    let commas = clean().replace(',', ";").replace('.', ",");
    let samples = parse(format!("{commas}1,234;0;cat").as_bytes(), &Layout::default()).unwrap();
    assert_eq!(samples.0[12].features, [1.234, 0.0]);
    assert_refused(format!("{commas}1.234;0;cat"), &Layout::default(), "ambiguous");
    let whole = commas.replace(",5", "");
    assert_refused(format!("{whole}1,234;0;cat"), &Layout::default(), "ambiguous");
}

#[test]
fn a_table_that_cannot_train_says_why() {
    let layout = Layout::default();
    assert_refused("\n,,\n", &layout, "empty");
    assert_refused(b"size,kind\n1,caf\xe9\n", &layout, "not UTF-8");
    assert_refused("1\n2\n", &layout, "only one column");
    assert_refused("size,kind\n", &layout, "too few rows of data (0)");
    assert_refused(clean().replace("dog", "Cat"), &layout, "every label");
    assert_refused(clean(), &labelled("depth"), r#""cat" is not a number"#);
    let numeric = clean().replace("cat", "0").replace("dog", "1");
    assert_refused(numeric, &labelled("size"), "12 different values in 12 rows");
}
