//! Respells a regular expression of Go's in the syntax of the `regex` crate.
//!
//! What Go would refuse is mostly passed on, for the library to refuse in its own words.

use super::Error;

/// What Go's `\s` holds. `[:space:]` also holds the vertical tab.
pub const SPACE: &str = r"\t\n\f\r ";
const MOST_REPEATS: u32 = 1000;

/// `space` is the inside of the class that `\s` stands for.
pub fn respell(source: &str, space: &str) -> Result<String, Error> {
    let mut reader = Reader { rest: source, space };
    let mut out = String::new();
    while let Some(letter) = reader.next() {
        match letter {
            '\\' if reader.skip("Q") => out.push_str(&regex::escape(reader.until(r"\E"))),
            '\\' if reader.skip("b") => out.push_str(r"(?-u:\b)"),
            '\\' if reader.skip("B") => out.push_str(r"(?-u:\B)"),
            '\\' if reader.skip("A") => out.push_str(r"\A"),
            '\\' if reader.skip("z") => out.push_str(r"\z"),
            '\\' => out.push_str(&reader.escape()?.spelt()),
            '[' => out.push_str(&reader.class()?),
            '{' => out.push_str(&reader.brace()?),
            '(' => out.push_str(&reader.group()),
            _ => out.push(letter),
        }
    }
    Ok(out)
}

fn invalid(cause: &str) -> Error {
    Error::Invalid(cause.to_owned())
}

enum Atom {
    Letter(char),
    Class(String),
}

impl Atom {
    /// In a form that means the same inside a class and outside.
    fn spelt(self) -> String {
        match self {
            Self::Letter(letter) => regex::escape(letter.encode_utf8(&mut [0; 4])),
            Self::Class(class) => class,
        }
    }
}

struct Reader<'a> {
    rest: &'a str,
    space: &'a str,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Option<char> {
        let mut letters = self.rest.chars();
        let letter = letters.next();
        self.rest = letters.as_str();
        letter
    }

    fn skip(&mut self, prefix: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(prefix) else { return false };
        self.rest = rest;
        true
    }

    /// Skips `end` too. Without one, it takes all that is left.
    fn until(&mut self, end: &str) -> &'a str {
        let (taken, rest) = self.rest.split_once(end).unwrap_or((self.rest, ""));
        self.rest = rest;
        taken
    }

    fn take_while(&mut self, most: usize, keeps: fn(&u8) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.bytes().take(most).take_while(keeps).count());
        self.rest = rest;
        taken
    }

    /// After `(`. A name may start with a digit in Go, where a replacement reads it as a group's number.
    fn group(&mut self) -> String {
        let name = self.rest.strip_prefix("?P<").or(self.rest.strip_prefix("?<"));
        if name.is_some_and(|name| name.starts_with(|letter: char| letter.is_ascii_digit())) {
            self.until(">");
        }
        "(".to_owned()
    }

    /// After `{`, which is a plain character unless a count follows.
    fn brace(&mut self) -> Result<String, Error> {
        let is_number = |text: &str| {
            text == "0"
                || (!text.is_empty() && !text.starts_with('0') && text.bytes().all(|b| b.is_ascii_digit()))
        };
        let start = self.rest;
        let count = self.take_while(usize::MAX, |byte| byte.is_ascii_digit() || *byte == b',');
        let (least, most) = count.split_once(',').unwrap_or((count, ""));
        if !(is_number(least) && (most.is_empty() || is_number(most)) && self.skip("}")) {
            self.rest = start;
            return Ok(r"\{".to_owned());
        }
        let largest = if most.is_empty() { least } else { most };
        match largest.parse() {
            Ok(0..=MOST_REPEATS) => Ok(format!("{{{count}}}")),
            _ => Err(invalid("a count is over 1000")),
        }
    }

    /// After `[`. Go's classes do not nest, and have no operators.
    fn class(&mut self) -> Result<String, Error> {
        let mut out = if self.skip("^") { "[^" } else { "[" }.to_owned();
        // The first member may be `]`.
        loop {
            let member = self.member()?;
            let is_range =
                matches!(member, Atom::Letter(_)) && !self.rest.starts_with("-]") && self.skip("-");
            out.push_str(&member.spelt());
            if is_range {
                let last @ Atom::Letter(_) = self.member()? else {
                    return Err(invalid("a range ends in a class"));
                };
                out.push('-');
                out.push_str(&last.spelt());
            }
            if self.skip("]") {
                return Ok(out + "]");
            }
        }
    }

    fn member(&mut self) -> Result<Atom, Error> {
        match self.next() {
            None => Err(invalid("unclosed character class")),
            Some('\\') => self.escape(),
            Some('[') if self.rest.strip_prefix(':').is_some_and(|rest| rest.contains(":]")) => {
                self.skip(":");
                let name = self.until(":]");
                match regex_syntax::ast::ClassAsciiKind::from_name(name.strip_prefix('^').unwrap_or(name)) {
                    Some(_) => Ok(Atom::Class(format!("[:{name}:]"))),
                    None => Err(invalid("no class has that name")),
                }
            }
            Some(letter) => Ok(Atom::Letter(letter)),
        }
    }

    /// After `\`.
    fn escape(&mut self) -> Result<Atom, Error> {
        let unknown = || invalid("unrecognized escape sequence");
        let coded = |digits: &str, radix| {
            let code = u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'));
            code.and_then(char::from_u32).map(Atom::Letter).ok_or_else(unknown)
        };
        match self.take_while(3, |byte| matches!(byte, b'0'..=b'7')) {
            "" => {}
            // One digit would be a back reference.
            digits if digits.len() == 1 && digits != "0" => return Err(unknown()),
            digits => return coded(digits, 8),
        }
        let class = |class: &str| Ok(Atom::Class(class.to_owned()));
        match self.next().ok_or_else(unknown)? {
            'd' => class("[[:digit:]]"),
            'D' => class("[[:^digit:]]"),
            'w' => class("[[:word:]]"),
            'W' => class("[[:^word:]]"),
            's' => class(&format!("[{}]", self.space)),
            'S' => class(&format!("[^{}]", self.space)),
            letter @ ('p' | 'P') => Ok(self.unicode_class(letter == 'P')),
            'x' if self.skip("{") => coded(self.until("}"), 16),
            'x' => match self.take_while(2, u8::is_ascii_hexdigit) {
                digits if digits.len() == 2 => coded(digits, 16),
                _ => Err(unknown()),
            },
            'a' => Ok(Atom::Letter('\x07')),
            'f' => Ok(Atom::Letter('\x0c')),
            'n' => Ok(Atom::Letter('\n')),
            'r' => Ok(Atom::Letter('\r')),
            't' => Ok(Atom::Letter('\t')),
            'v' => Ok(Atom::Letter('\x0b')),
            letter if letter.is_ascii() && !letter.is_ascii_alphanumeric() => Ok(Atom::Letter(letter)),
            _ => Err(unknown()),
        }
    }

    fn unicode_class(&mut self, is_negated: bool) -> Atom {
        let name =
            if self.skip("{") { self.until("}").to_owned() } else { self.next().into_iter().collect() };
        let letter = if is_negated == name.starts_with('^') { 'p' } else { 'P' };
        Atom::Class(format!(r"\{letter}{{{}}}", name.strip_prefix('^').unwrap_or(&name)))
    }
}
