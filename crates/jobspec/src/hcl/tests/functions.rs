use super::*;

#[test]
fn of_numbers() {
    check(
        r#"
        [abs(-1.5), ceil(1.2), floor(-1.2), max(1, "3", 2), min([4, 2]...), signum(-9)] ==> [1.5, 2, -2, 3, 2, -1]
        [log(1000, 10), pow(2, 10), parseint("-ff", 16)] ==> [3, 1024, -255]
        [range(3), range(3, 1), range(0, 1, 0.5), range(0)] ==> [[0, 1, 2], [3, 2], [0, 0.5], []]
        range(1, 5, -1) =/> does not lead
        range(2000) =/> at most 1024
        log(-1, 2) =/> not a number
        "#,
    );
}

#[test]
fn of_strings() {
    check(
        r#"
        [chomp("a\r\n\n"), lower("É"), upper("é"), title("ab c_d e-f"), strlen("日本")] ==> ["a", "é", "É", "Ab C_d E-F", 2]
        [trim("xyaxy", "yx"), trimprefix("aab", "a"), trimsuffix("abb", "b"), trimspace(" a\n")] ==> ["a", "ab", "ab", "a"]
        [substr("héllo", 1, 2), substr("hello", -3, -1), substr("a", 5, 1), strrev("ab"), reverse("ab")] ==> ["él", "llo", "", "ba", "ba"]
        [split(",", "a,,b"), split("", "ab"), join("-", [1], ["b"]), indent(2, "a\nb")] ==> [["a", "", "b"], ["a", "b"], "1-b", "a\n  b"]
        [replace("a.b", ".", "$0"), regex_replace("é1 {b}", "(\\w) {(b)}", "$2$${1}x")] ==> ["a$0b", "éb1x"]
        format("%5s|%-3s|%.1s|%q|%t|%%|%[1]s", "a", "b", "cd", "<", true) ==> "    a|b  |c|\"\\u003c\"|true|%|a"
        format("%05d %+d %x %#o %b %.2f %e %g", -3, 3, 255, 8, 5, 1.5, 1234.5, 0.00001) ==> "-0003 +3 ff 010 101 1.50 1.234500e+03 1e-05"
        format("%v %v %v %#v %v", "a", 1000000, [1], "a", null) ==> "a 1e+06 [1] \"a\" null"
        formatlist("%s:%d", ["a", "b"], 80) ==> ["a:80", "b:80"]
        format("%d", 1.5) =/> whole number
        format("%s %s", 1) =/> no value 2
        format("%s", 1, 2) =/> uses 1 of the 2
        regex_replace("[elm.é", "[[]|\\Q.\\E\\p{Latin}", "") ==> "elm"
        regex_replace("a", "(", "") =/> unclosed group
        "#,
    );
}

#[test]
fn of_collections() {
    check(
        r#"
        [chunklist([1, 2, 3], 2), compact(["a", "", null]), concat([1], ["a"]), flatten([[1, [2]], 3])] ==> [[[1, 2], [3]], ["a"], [1, "a"], [1, 2, 3]]
        [coalesce(null, "", "a"), coalescelist([], [1]), contains([1], 1), distinct([2, 1, 2])] ==> ["", [1], true, [2, 1]]
        [element([1, 2], 3), index(["a", "b"], 1), length([1]), slice([1, 2, 3], 1, 2), sort([9, 10])] ==> [2, "b", 1, [2], ["10", "9"]]
        [keys({ b = 1, a = 2 }), values({ b = 1, a = 2 }), lookup({ a = 1 }, "b", 2)] ==> [["a", "b"], [2, 1], 2]
        [merge({ a = 1, b = 1 }, null, { a = 2 }), zipmap(["a"], [1])] ==> [{"a": 2, "b": 1}, {"a": 1}]
        [setunion([10, 2], [2, 1]), setintersection(["b", "a"], ["a"]), setproduct([1, 2], ["a"])] ==> [[1, 2, 10], ["a"], [[1, "a"], [2, "a"]]]
        convert({ a = [2, 1, 2], b = 0 }, object({ a = set(string) })) ==> {"a": ["1", "2"]}
        element([], 0) =/> empty
        slice([1], 1, 0) =/> no elements
        "#,
    );
}

#[test]
fn of_encodings_networks_and_times() {
    check(
        r#"
        [base64encode("é"), urlencode("a b~/é"), jsonencode({ b = [1.5], a = "<" })] ==> ["w6k=", "a+b~%2F%C3%A9", "{\"a\":\"\\u003c\",\"b\":[1.5]}"]
        [for hash in [md5("a"), sha1("a"), sha256("a"), sha512("a")] : substr(hash, 0, 8)] ==> ["0cc175b9", "86f7e437", "ca978112", "1f40fc92"]
        uuidv5("dns", "a.example") ==> "05149b90-bca9-5cf7-9708-f45959ecfde6"
        csvdecode("a,b\n1,\"x,\"\"y\"\n") ==> [{"a": "1", "b": "x,\"y"}]
        yamldecode("a: yes\nb: [1.5, ~]") ==> {"a": true, "b": [1.5, null]}
        yamlencode({ a = [1, { b = [] }], c = { d = "x\ny\n" } }) ==> "\"a\":\n- 1\n- \"b\": []\n\"c\":\n  \"d\": |\n    x\n    y\n"
        [cidrhost("10.0.0.7/24", -2), cidrnetmask("10.0.0.0/12"), cidrsubnet("fd00::/56", 16, 162)] ==> ["10.0.0.254", "255.240.0.0", "fd00::a200:0:0:0/72"]
        cidrsubnets("10.1.0.0/16", 4, 8, 4) ==> ["10.1.0.0/20", "10.1.16.0/24", "10.1.32.0/20"]
        timeadd("2030-01-02T23:12:01+01:30", "1.5h") ==> "2030-01-03T00:42:01+01:30"
        formatdate("EEE, D MMM YY 'at' H:mm aa ZZZ", "2030-01-02T23:02:01Z") ==> "Wed, 2 Jan 30 at 11:02 pm UTC"
        [basename("a/b/"), dirname("a"), dirname("/a/b/../c")] ==> ["b", ".", "/a"]
        cidrhost("10.0.0.0/30", 4) =/> no host 4
        csvdecode("\na,b\r\n\r\n\"1\r\n\",\n") ==> [{"a": "1\n", "b": ""}]
        csvdecode("a\n1,2") =/> 2 fields
        csvdecode("a\n\"1\n2") =/> never closed
        csvdecode("a\n1\"2\"") =/> in the middle of a field
        csvdecode("\n") =/> no header
        uuidv5("6ba7b810-9dad-11d1-80b4-00c04fd430c8", "a.example") ==> "05149b90-bca9-5cf7-9708-f45959ecfde6"
        uuidv5("6ba7b810", "a") =/> or a UUID
        [yamlencode(1.5), yamlencode("no"), yamlencode([[null], {}])] ==> ["1.5\n...\n", "\"no\"\n", "- - null\n- {}\n"]
        "#,
    );
}

#[test]
fn try_hides_mistakes_but_not_what_nomad_could_have_done() {
    check(
        r#"
        [try({}.a, var.nope, 3, 1 / 0), can([][0]), can(1)] ==> [3, false, true]
        try({}.a, {}.b) =/> no key "b"
        try(bcrypt("a"), "b") =/> Drover does not have the function bcrypt()
        timestamp() =/> no function timestamp()
        upper("a", "b") =/> is given 2 arguments, and takes 1
        "#,
    );
}

#[test]
fn a_random_value_is_warned_of_once() {
    let evaluated = evaluate(&holding("length(distinct([for n in range(3) : uuidv4()]))"));
    assert_eq!(outline(&evaluated.job.unwrap().body), json!({"x": 3}));
    assert!(matches!(&evaluated.findings[..], [only] if only.message.contains("another value each time")));
}
