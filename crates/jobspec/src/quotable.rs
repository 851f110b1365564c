//! Finds what a finding may quote of a file: its keys, block headers and brackets.
//!
//! Any value, comment or line of a heredoc may be a secret, and no list of names could say which. This reads
//! files with syntax errors too, so whatever it does not recognise counts as a value.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

/// A key and the first character of its value, or a block's header and its opening brace.
static NAME: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let key = r#"(?:[\w.-]+|"[\w./-]*")[ \t]*[=:][ \t]*[^=\s]"#;
    let header = r#"[\w-]+(?:[ \t]+(?:[\w-]+|"[^"\\$%\n]*"))*[ \t]*\{"#;
    Regex::new(&format!("^(?:{key}|{header})")).ok()
});

/// The byte ranges that may be quoted, in order.
pub fn ranges(text: &str) -> Vec<Range<usize>> {
    let is_json = text.trim_start().starts_with('{');
    let mut quotable = Vec::new();
    // The brackets and quotes that are open, and how many of them are quotes.
    let (mut open, mut quotes) = (Vec::new(), 0);
    let (mut at, mut expects_name) = (0, true);
    while at < text.len() {
        let rest = &text[at..];
        let mut length = 1;
        let first = rest.as_bytes()[0];
        if open.last() == Some(&b'"') {
            match rest.as_bytes() {
                // Where this string should have ended, there is no telling.
                [b'\n', ..] => break,
                [b'\\', ..] => length = 2,
                [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..] => length = 3,
                [b'$' | b'%', b'{', ..] if !is_json => {
                    open.push(b'{');
                    length = 2;
                }
                [b'"', ..] => {
                    open.pop();
                    quotes -= 1;
                }
                _ => {}
            }
        } else if let Some(skipped) = comment_or_heredoc(rest) {
            length = skipped;
        } else if first.is_ascii_whitespace() {
            expects_name |= first == b'\n' && matches!(open.last(), None | Some(b'{'));
        } else if std::mem::take(&mut expects_name)
            && quotes == 0
            && let Some(name) = name_length(rest)
        {
            length = name;
            quotable.push(at..at + length);
        } else {
            match first {
                b'"' | b'{' | b'[' | b'(' => open.push(first),
                b'}' | b']' | b')' => drop(open.pop()),
                _ => {}
            }
            quotes += usize::from(first == b'"');
            expects_name = matches!(first, b'{' | b',') && open.last() == Some(&b'{');
            if quotes == 0 && b"{}[],".contains(&first) {
                quotable.push(at..at + 1);
            }
        }
        at = text.ceil_char_boundary(at + length);
    }
    quotable
}

fn name_length(text: &str) -> Option<usize> {
    let found = NAME.as_ref()?.find(text)?;
    found.as_str().char_indices().next_back().map(|(last, _)| last)
}

/// The length of the one that `text` starts with. One that is never closed takes all the rest.
fn comment_or_heredoc(text: &str) -> Option<usize> {
    let mut lines = text.split('\n');
    let length = match text.as_bytes() {
        [b'#', ..] | [b'/', b'/', ..] => lines.next()?.len(),
        [b'/', b'*', ..] => text[2..].find("*/").map_or(text.len(), |end| end + 4),
        [b'<', b'<', ..] => {
            let opener = lines.next()?;
            let delimiter = opener.trim_start_matches(['<', '-']);
            let mut length = opener.len();
            for line in lines {
                length += 1 + line.len();
                if line.trim() == delimiter {
                    break;
                }
            }
            length
        }
        _ => return None,
    };
    Some(length)
}
