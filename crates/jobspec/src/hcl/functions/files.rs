//! Functions of paths and files. A job file may come from anyone, and what it reads ends up in the
//! cluster, so it reads only regular files below the input's directories, wherever links lead.

use std::{
    fs,
    io::{self, Read},
    path::{Component, Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use regex::RegexBuilder;

use super::{Call, EvalResult, Fault, Function, Val};
use crate::{input::LARGEST_FILE, text::decode_text};

pub(super) const FUNCTIONS: &[Function] = &[
    ("abspath", 1..=1, |call| {
        let path = call.text(0)?;
        let candidates: Vec<_> = roots(call)?.iter().map(|root| clean(&root.join(&*path))).collect();
        // So that `file(abspath(p))` reads what `file(p)` does.
        let found = candidates.iter().find(|path| locate(call, path).is_ok_and(|found| found.is_some()));
        Ok(shown(found.unwrap_or(&candidates[0])))
    }),
    ("basename", 1..=1, |call| {
        let path = call.text(0)?;
        let name = path.split('/').rfind(|name| !name.is_empty());
        Ok(name.unwrap_or(if path.is_empty() { "." } else { "/" }).into())
    }),
    ("dirname", 1..=1, |call| {
        let path = call.text(0)?;
        Ok(shown(&clean(Path::new(&path[..path.rfind('/').map_or(0, |slash| slash + 1)]))))
    }),
    ("file", 1..=1, |call| {
        let text = decode_text(&read(call)?);
        Ok(text.map_err(|error| Fault::new(format!("the file's {error}"), "use filebase64()"))?.into())
    }),
    ("filebase64", 1..=1, |call| Ok(BASE64_STANDARD.encode(read(call)?).into())),
    ("fileexists", 1..=1, |call| match locate(call, &expand(call, &call.text(0)?)?)? {
        Some(path) if !path.is_file() => Err(irregular(&path)),
        found => Ok(Val::Bool(found.is_some())),
    }),
    ("fileset", 2..=2, fileset),
    ("pathexpand", 1..=1, |call| Ok(shown(&expand(call, &call.text(0)?)?))),
];

/// What one question to the file system costs.
const LOOKUP: usize = 2048;

fn shown(path: &Path) -> Val {
    if path.as_os_str().is_empty() { ".".into() } else { (&*path.to_string_lossy()).into() }
}

fn irregular(path: &Path) -> Fault {
    Fault::new(format!("{} is not a regular file", path.display()), "name a file")
}

/// Resolves `.` and `..` without asking the file system.
fn clean(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for component in path.components() {
        match (component, clean.components().next_back()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(clean.pop()),
            _ => clean.push(component),
        }
    }
    clean
}

fn expand(call: &Call, path: &str) -> EvalResult<PathBuf> {
    let Some(rest) = path.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) else {
        return Ok(path.into());
    };
    let home = call.input.variables.environment.iter().find(|(name, _)| name == "HOME");
    let (_, home) = home.ok_or_else(|| Fault::limit("HOME is not set", "write the path in full"))?;
    Ok(format!("{home}{rest}").into())
}

/// Never empty.
fn roots(call: &Call) -> EvalResult<Vec<PathBuf>> {
    call.budget.spend(LOOKUP)?;
    let directories = call.input.directories.iter();
    let roots: Vec<_> =
        directories.filter_map(|root| Path::new(".").join(root).canonicalize().ok()).collect();
    if roots.is_empty() {
        return Err(Fault::limit("there is no directory to read from", "pass the text with --var"));
    }
    Ok(roots)
}

/// Where a path really leads, or `None` if nothing is there.
fn locate(call: &Call, path: &Path) -> EvalResult<Option<PathBuf>> {
    let roots = roots(call)?;
    let is_inside = |path: &Path| roots.iter().any(|root| path.starts_with(root));
    let (mut is_missing, mut leads_outside) = (false, false);
    for candidate in roots.iter().map(|root| root.join(path)) {
        match candidate.canonicalize() {
            Ok(real) if is_inside(&real) => return Ok(Some(real)),
            Err(_) if is_inside(&clean(&candidate)) => is_missing = true,
            Ok(_) => leads_outside = true,
            Err(_) => {}
        }
    }
    if is_missing && !leads_outside {
        return Ok(None);
    }
    Err(Fault::limit(
        format!("{} is outside the working directory and the job file's directory", path.display()),
        "run the command from a directory that holds it, or pass its text with --var",
    ))
}

fn read(call: &Call) -> EvalResult<Vec<u8>> {
    let written = call.text(0)?;
    let Some(path) = locate(call, &expand(call, &written)?)? else {
        let advice = "a relative path starts at the working directory, or else at the job file's directory";
        return Err(Fault::new(format!("there is no file {written}"), advice));
    };
    if !path.is_file() {
        return Err(irregular(&path));
    }
    let mut bytes = Vec::new();
    fs::File::open(&path)
        .and_then(|file| file.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| unreadable(&path, &error))?;
    call.budget.spend(bytes.len())?;
    if bytes.len() > LARGEST_FILE {
        let message = format!("{written} is larger than the limit of {} MiB", LARGEST_FILE >> 20);
        return Err(Fault::limit(message, "put it in the image or in a volume"));
    }
    Ok(bytes)
}

fn unreadable(path: &Path, error: &io::Error) -> Fault {
    Fault::new(format!("cannot read {}: {error}", path.display()), "check its permissions")
}

fn glob_to_regex(glob: &str) -> String {
    let (mut regex, mut rest) = ("(?s)^".to_owned(), glob);
    let (mut in_choice, mut in_class) = (false, false);
    while let Some(c) = rest.chars().next() {
        let (part, length) = match c {
            ']' if in_class => ("]".into(), 1),
            '^' | '-' if in_class => (c.to_string(), 1),
            _ if in_class => (regex::escape(&c.to_string()), c.len_utf8()),
            '[' if rest.starts_with("[!") => ("[^".into(), 2),
            '[' => ("[".into(), 1),
            '*' if rest.starts_with("**/") => ("(?:.*/)?".into(), 3),
            '*' if rest.starts_with("**") => (".*".into(), 2),
            '*' => ("[^/]*".into(), 1),
            '?' => ("[^/]".into(), 1),
            '{' => ("(?:".into(), 1),
            ',' if in_choice => ("|".into(), 1),
            '}' if in_choice => (")".into(), 1),
            _ => (regex::escape(&c.to_string()), c.len_utf8()),
        };
        in_choice = c == '{' || (in_choice && c != '}');
        in_class = c == '[' || (in_class && c != ']');
        regex.push_str(&part);
        rest = &rest[length..];
    }
    regex + "$"
}

fn fileset(call: &Call) -> EvalResult<Val> {
    let glob = clean(Path::new(&*call.text(1)?)).to_string_lossy().into_owned();
    if glob.starts_with("../") || glob.starts_with('/') {
        return Err(Fault::limit(
            "the pattern leaves its directory",
            "move its first part to the first argument",
        ));
    }
    call.budget.spend(glob.len() * LOOKUP / 16)?;
    let pattern = RegexBuilder::new(&glob_to_regex(&glob)).size_limit(64 << 10).build();
    let pattern = pattern.map_err(|_| call[1].mismatch("a pattern such as conf/*.yaml"))?;
    let deepest = if glob.contains("**") { usize::MAX } else { glob.matches('/').count() };
    let mut names = Vec::new();
    let top = locate(call, Path::new(&*call.text(0)?))?.filter(|top| top.is_dir());
    let mut waiting: Vec<_> = top.map(|top| (top, String::new(), 0)).into_iter().collect();
    while let Some((directory, prefix, depth)) = waiting.pop() {
        for entry in fs::read_dir(&directory).map_err(|error| unreadable(&directory, &error))? {
            call.budget.spend(LOOKUP / 8 + glob.len())?;
            let entry = entry.map_err(|error| unreadable(&directory, &error))?;
            let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
            // A link to a directory is not followed: it could lead out, or in a circle.
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if depth < deepest {
                    waiting.push((entry.path(), name + "/", depth + 1));
                }
            } else if pattern.is_match(&name) && entry.path().is_file() {
                names.push(name.into());
            }
        }
    }
    Val::set(names)
}
