//! Reads the variables in the content of an `env` file. The content may be secret, so errors quote nothing.

use std::collections::BTreeMap;

const BLANK: [char; 2] = [' ', '\t'];

/// The variables in the content of an `env` file. An error names the line, and quotes nothing.
pub fn variables(content: &str) -> Result<BTreeMap<String, String>, String> {
    (1..)
        .zip(content.lines().map(str::trim_ascii))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        .map(|(number, line)| variable(line).map_err(|reason| format!("line {number}: {reason}")))
        .collect()
}

fn variable(line: &str) -> Result<(String, String), &'static str> {
    let (name, rest) = line.split_once('=').ok_or("expected NAME=value")?;
    let name = name.trim_end_matches(BLANK);
    let name = name.strip_prefix("export").filter(|rest| rest.starts_with(BLANK)).unwrap_or(name);
    let name = name.trim_start_matches(BLANK);
    // The API server would refuse any other name and quote it, and it may be a stray line of a secret value.
    let is_name = name.len() <= 253
        && name.starts_with(|letter: char| letter.is_ascii_alphabetic() || letter == '_')
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || matches!(letter, '_' | '.' | '-'));
    if !is_name {
        return Err("a name starts with a letter or _, and goes on with up to 252 letters, digits and _ . -");
    }
    let value = value(rest.trim_start_matches(BLANK))?;
    // No process can be given one, so the container would fail to start.
    if value.contains('\0') { Err("a value cannot hold a NUL") } else { Ok((name.to_owned(), value)) }
}

/// Bare, single-quoted and double-quoted parts, in any order, up to a comment.
fn value(mut rest: &str) -> Result<String, &'static str> {
    let mut value = String::new();
    loop {
        let (bare, marked) = rest.split_at(rest.find(['#', '\'', '"']).unwrap_or(rest.len()));
        if let Some(inside) = marked.strip_prefix('\'') {
            let (text, after) = inside.split_once('\'').ok_or("a single quote is not closed")?;
            value.extend([bare, text]);
            rest = after;
        } else if marked.starts_with('"') {
            let (text, after) = double_quoted(marked)?;
            value.extend([bare, &text]);
            rest = after;
        } else {
            return Ok(value + bare.trim_end_matches(BLANK));
        }
    }
}

/// The JSON string at the start, and what follows it.
fn double_quoted(text: &str) -> Result<(String, &str), &'static str> {
    let mut is_escaped = true;
    let end = text.find(|letter| {
        let closes = letter == '"' && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        closes
    });
    let (quoted, after) = text.split_at(end.ok_or("a double quote is not closed")? + 1);
    let parsed = serde_json::from_str(&quoted.replace('\t', "\\t"));
    Ok((parsed.map_err(|_| "double quotes hold an escape or a character that JSON does not allow")?, after))
}
