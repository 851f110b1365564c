use super::*;

#[test]
fn string_functions_take_their_subject_last() {
    assert_renders(&[
        (r#"{{ "a-b c" | toTitle }} {{ "É" | toLower }} {{ " a " | trimSpace | toUpper }}"#, "A-B C é A"),
        (r#"{{ "xayx" | trim "xy" }} {{ "aab" | trimPrefix "a" | trimSuffix "b" }}"#, "a a"),
        (r#"{{ "a.b" | replaceAll "." "_" }} {{ "ab" | replaceAll "" "-" }}"#, "a_b -a-b-"),
        (
            r#"{{ "a,,b\n" | split "," | join "+" }} {{ "" | split "," }} {{ "ab" | split "" }}"#,
            "a++b [] [a b]",
        ),
        (r#"{{ "a=1,b=2" | splitToMap "," "=" }}"#, "map[a:1 b:2]"),
        (r#"{{ "a\n\nb" | indent 2 }}|{{ "a" | sprig_nindent 1 }}"#, "  a\n\n  b|\n a"),
        (r#"{{ "abc" | sprig_trunc -2 | sprig_repeat 2 | sprig_quote }}"#, r#""bcbc""#),
        (r#"{{ "" | sprig_default "d" }}{{ sprig_ternary 1 2 false }}"#, "d2"),
    ]);
}

#[test]
fn printf_formats_as_go_does() {
    assert_renders(&[
        (r#"{{ printf "%s:%d %v %t 5%%" "a" 1 (loop 2) true }}"#, "a:1 [0 1] true 5%"),
        (r#"{{ printf "%04d|%-3s|%3s|%+d|%.2f|%.1s" -7 "a" "é" 1 2.5 "xy" }}"#, "-007|a  |  é|+1|2.50|x"),
        (r#"{{ printf "%x %X %q %[1]o" 255 "z" "a\"\n" }}"#, r#"ff 7A "a\"\n" 377"#),
        (r#"{{ print 1 2 "a" 3 }} {{ println "a" "b" }}"#, "1 2a3 a b\n"),
    ]);
}

#[test]
fn arithmetic_puts_the_piped_value_on_the_left() {
    assert_renders(&[
        ("{{ 7 | subtract 2 }} {{ 7 | divide 2 }} {{ 7 | modulo 4 }} {{ 7 | divide 2.0 }}", "5 3 3 3.5"),
        (r#"{{ minimum 2 5 }} {{ maximum 2 5 }} {{ sprig_sub "7" 2 }}"#, "2 5 5"),
        (r#"{{ "41" | parseInt | add 1 }} {{ "" | parseInt }} {{ "T" | parseBool }}"#, "42 0 true"),
        (r#"{{ eq 1 2 1 }} {{ lt 1 1.5 }} {{ ge "a" "b" }} {{ ne nil 1 }}"#, "true true false true"),
    ]);
}

#[test]
fn lists_and_maps_are_searched_and_combined() {
    assert_renders(&[
        (r#"{{ loop 3 | contains 2 }} {{ in (loop 3) 3 }} {{ "abc" | contains "b" }}"#, "true false true"),
        ("{{ containsAll (loop 2) (loop 3) }} {{ containsNone (loop 2) (loop 1) }}", "true false"),
        (
            r#"{{ index (loop 4 9) 1 }} {{ slice (loop 4) 1 3 }} {{ slice "abc" 1 }} {{ len "é" }}"#,
            "5 [1 2] bc 2",
        ),
        (r#"{{ sprig_list "b" "a" "b" | sprig_uniq | sprig_sortAlpha }}"#, "[a b]"),
        (r#"{{ mergeMap (sprig_dict "a" 1) (sprig_dict "a" 2 "b" 3) }}"#, "map[a:1 b:3]"),
        (r#"{{ mergeMapWithOverride (sprig_dict "a" 1) (sprig_dict "a" 2) }}"#, "map[a:2]"),
        (
            r#"{{ scratch.Set "a" 1 }}{{ scratch.SetX "a" 2 }}{{ scratch.Get "a" }} {{ scratch.Key "b" }}"#,
            "1 false",
        ),
        (
            r#"{{ scratch.MapSet "m" "z" 1 }}{{ scratch.MapSet "m" "a" 2 }}{{ scratch.MapValues "m" }}"#,
            "[2 1]",
        ),
    ]);
}

#[test]
fn values_are_encoded_and_decoded() {
    assert_renders(&[
        (
            r#"{{ "??>" | base64Encode }} {{ "??>" | base64URLEncode }} {{ "Pz8+\n" | base64Decode }}"#,
            "Pz8+ Pz8- ??>",
        ),
        (r#"{{ "a b&é" | urlquery }} {{ slice (sha256Hex "abc") 0 8 }}"#, "a+b%26%C3%A9 ba7816bf"),
        (r#"{{ `{"b":[1,null,2.5],"a":"<"}` | parseJSON | toJSON }}"#, r#"{"a":"\u003c","b":[1,null,2.5]}"#),
        (
            r#"{{ `{"a":["<"],"b":{}}` | parseJSON | toUnescapedJSONPretty }}"#,
            "{\n  \"a\": [\n    \"<\"\n  ],\n  \"b\": {}\n}",
        ),
        (r#"{{ (parseJSON `{"a":{"b":2000000}}`).a.b }}"#, "2000000"),
    ]);
}

#[test]
fn regular_expressions_are_those_of_go() {
    assert_renders(&[
        (r#"{{ "web-1" | regexMatch `^[\w-]{1,63}$` }} {{ "é" | regexMatch `\w` }}"#, "true false"),
        (r#"{{ "a1 b2" | regexReplaceAll `(?P<l>\w)(\d)` "$2${l}$$" }}"#, "1a$ 2b$"),
        (r#"{{ sprig_regexReplaceAll "(?i)[a]" "bAb" "-" }}"#, "b-b"),
    ]);
}

#[test]
fn a_mistake_fails_instead_of_reaching_the_file() {
    assert_fails(&[
        (r#"{{ printf "%d" "a" }}"#, "expected an integer"),
        (r#"{{ printf "%s" }}"#, "more arguments"),
        (r#"{{ eq 80 "80" }}"#, "expected an integer, got a string"),
        ("{{ divide 0 1 }}", "division by zero"),
        ("{{ add 1 9223372036854775807 }}", "out of range"),
        ("{{ index (loop 1) 1 }}", "out of range"),
        (r#"{{ slice "é" 1 }}"#, "out of range"),
        (r#"{{ (parseJSON "{}").a.b }}"#, r#"the map has no item "a""#),
        ("{{ .Name }}", "nil has no field .Name"),
        (r#"{{ regexMatch "(" "" }}"#, "not valid"),
    ]);
}

#[test]
fn every_function_has_one_name_and_is_in_the_manual() {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/templates.md")).unwrap();
    let mut names = BTreeSet::new();
    for function in crate::functions::all() {
        let name = function.name.trim_start_matches("sprig_");
        assert!(names.insert(function.name), "{name}");
        assert!(manual.contains(&format!("`{name}`")) || manual.contains(&format!("`{name} ")), "{name}");
    }
}
