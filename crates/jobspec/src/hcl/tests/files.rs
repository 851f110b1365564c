use std::{fs, os::unix::fs::symlink, path::PathBuf};

use super::*;

struct Scratch(PathBuf);

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

#[test]
fn files_are_read_only_below_the_two_directories() {
    let top = Scratch(std::env::temp_dir().join(format!("drover-job-files-{}", std::process::id())));
    let large = "x".repeat(crate::input::LARGEST_FILE + 1);
    let files = [
        ("work/a", "\u{feff}work"),
        ("job/a", "job"),
        ("job/c/b.yml", "[[ .b ]]"),
        ("job/large", &large),
        ("private", ""),
    ];
    for (name, text) in files {
        fs::create_dir_all(top.0.join(name).parent().unwrap()).unwrap();
        fs::write(top.0.join(name), text).unwrap();
    }
    symlink("../private", top.0.join("job/link")).unwrap();
    let directories = vec![top.0.join("work"), top.0.join("job")];
    let within = |expression| Input { directories: directories.clone(), ..holding(expression) };

    let reads = r#"[file("a"), file(abspath("./c/b.yml")), filebase64("../job/a"), fileexists("b"), fileexists("a"),
                    fileset("../job", "**/*.{yml,yaml}"), fileset("c", "?.yml"), try(file("b"), 0)]"#;
    assert_eq!(
        job(&within(reads))["x"],
        json!(["work", "[[ .b ]]", "am9i", false, true, ["c/b.yml"], ["b.yml"], 0])
    );
    let absolute = format!("file({:?})", top.0.join("private"));
    let outside = [
        r#"file("../private")"#,
        r#"can(file("link"))"#,
        r#"fileexists("../absent")"#,
        r#"fileset("..", "*")"#,
    ];
    for expression in outside.into_iter().chain([absolute.as_str()]) {
        refused(&within(expression), 2, "is outside the working directory");
    }
    refused(&within(r#"file("b")"#), 2, "there is no file b");
    refused(&within(r#"file("c")"#), 2, "not a regular file");
    refused(&within(r#"file("large")"#), 2, "larger than the limit");
}
