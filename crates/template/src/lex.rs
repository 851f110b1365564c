//! Cuts a template into text and actions, and each action into tokens, by the rules of Go's templates.

use super::{ParseError, limits, value::Value};

const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];

pub enum Piece<'a> {
    Text(&'a str),
    Action(Vec<Token<'a>>),
}

#[derive(Clone)]
pub enum Token<'a> {
    /// A keyword or a function.
    Word(&'a str),
    /// Without its `$`.
    Variable(&'a str),
    /// Of the token before it: `.Name` alone is a `Dot` and a `Field`.
    Field(&'a str),
    Literal(Value),
    Dot,
    Open,
    Close,
    Pipe,
    Comma,
    Declare,
    Assign,
}

/// Each piece with the line on which it starts. Comments are dropped.
pub fn pieces<'a>(text: &'a str, left: &str, right: &str) -> Result<Vec<(usize, Piece<'a>)>, ParseError> {
    if text.len() > limits::SOURCE_BYTES {
        return Err(ParseError::at(1, "the template is larger than 1 MiB"));
    }
    let left = if left.is_empty() { "{{" } else { left };
    let right = if right.is_empty() { "}}" } else { right };
    let mut lexer = Lexer { rest: text, line: 1, right };
    let mut pieces = Vec::new();
    while !lexer.rest.is_empty() {
        let start = lexer.line;
        let mut text = lexer.take(lexer.rest.find(left).unwrap_or(lexer.rest.len()));
        let (line, opens) = (lexer.line, lexer.skip(left));
        if lexer.rest.strip_prefix('-').is_some_and(|rest| rest.starts_with(SPACE)) {
            lexer.take(2);
            text = text.trim_end_matches(SPACE);
        }
        if !text.is_empty() {
            pieces.push((start, Piece::Text(text)));
        }
        if opens && lexer.skip("/*") {
            lexer.comment().map_err(|reason| ParseError::at(line, reason))?;
        } else if opens {
            pieces
                .push((line, Piece::Action(lexer.action().map_err(|reason| ParseError::at(line, reason))?)));
        }
    }
    Ok(pieces)
}

struct Lexer<'a, 'd> {
    rest: &'a str,
    line: usize,
    right: &'d str,
}

impl<'a> Lexer<'a, '_> {
    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.line += taken.bytes().filter(|byte| *byte == b'\n').count();
        self.rest = rest;
        taken
    }

    fn take_while(&mut self, mut keeps: impl FnMut(char) -> bool) -> &'a str {
        self.take(self.rest.find(|letter| !keeps(letter)).unwrap_or(self.rest.len()))
    }

    fn skip(&mut self, prefix: &str) -> bool {
        let found = self.rest.starts_with(prefix);
        if found {
            self.take(prefix.len());
        }
        found
    }

    /// Skips the closing delimiter, if it is next.
    fn closes(&mut self) -> bool {
        let marked = self.rest.strip_prefix(SPACE).and_then(|rest| rest.strip_prefix('-'));
        if marked.is_some_and(|rest| rest.starts_with(self.right)) {
            self.take(2 + self.right.len());
            self.take_while(|letter| SPACE.contains(&letter));
            return true;
        }
        self.skip(self.right)
    }

    fn comment(&mut self) -> Result<(), &'static str> {
        self.take(self.rest.find("*/").ok_or("a comment is not closed")? + 2);
        if self.closes() { Ok(()) } else { Err("a comment must end at the closing delimiter") }
    }

    fn action(&mut self) -> Result<Vec<Token<'a>>, &'static str> {
        let mut tokens = Vec::new();
        let mut touches_operand = false;
        while !self.closes() {
            let letter = self.rest.chars().next().ok_or("an action is not closed")?;
            if SPACE.contains(&letter) {
                self.take(1);
                touches_operand = false;
                continue;
            }
            let token = self.token(letter)?;
            let starts_operand = !matches!(
                token,
                Token::Field(_) | Token::Close | Token::Pipe | Token::Comma | Token::Declare | Token::Assign
            );
            if starts_operand && touches_operand {
                return Err("a space is missing between two operands");
            }
            if matches!(token, Token::Field(_)) && !touches_operand {
                tokens.push(Token::Dot);
            }
            touches_operand =
                !matches!(token, Token::Open | Token::Pipe | Token::Comma | Token::Declare | Token::Assign);
            tokens.push(token);
        }
        Ok(tokens)
    }

    fn token(&mut self, letter: char) -> Result<Token<'a>, &'static str> {
        let next = self.rest.chars().nth(1);
        let is_number = letter.is_ascii_digit()
            || (matches!(letter, '+' | '-' | '.') && next.is_some_and(|next| next.is_ascii_digit()));
        if is_number {
            return self.number().map(Token::Literal).ok_or("a number is malformed or out of range");
        }
        if is_name(letter) {
            return Ok(match self.take_while(is_name) {
                "true" => Token::Literal(Value::Bool(true)),
                "false" => Token::Literal(Value::Bool(false)),
                "nil" => Token::Literal(Value::Nil),
                word => Token::Word(word),
            });
        }
        self.take(letter.len_utf8());
        Ok(match letter {
            '.' if next.is_some_and(is_name) => Token::Field(self.take_while(is_name)),
            '.' => Token::Dot,
            '$' => Token::Variable(self.take_while(is_name)),
            '(' => Token::Open,
            ')' => Token::Close,
            '|' => Token::Pipe,
            ',' => Token::Comma,
            '=' => Token::Assign,
            ':' if self.skip("=") => Token::Declare,
            '"' => Token::Literal(Value::text(self.quoted('"')?)),
            '\'' => match self.quoted('\'')?.chars().collect::<Vec<_>>()[..] {
                [letter] => Token::Literal(Value::Int(u32::from(letter).into())),
                _ => return Err("single quotes hold one character; a string needs double quotes"),
            },
            '`' => {
                let text = self.take(self.rest.find('`').ok_or("a string is not closed")?);
                self.take(1);
                Token::Literal(Value::text(text.replace('\r', "")))
            }
            '-' => return Err("unexpected \"-\"; for a name with a dash, write: index . \"the-name\""),
            _ => return Err("unexpected character in an action"),
        })
    }

    fn number(&mut self) -> Option<Value> {
        let mut before = 'e';
        let word = self.take_while(|letter| {
            let is_sign = matches!(letter, '+' | '-') && matches!(before, 'e' | 'E');
            before = letter;
            is_sign || letter.is_ascii_alphanumeric() || matches!(letter, '.' | '_')
        });
        let word = word.replace('_', "").to_ascii_lowercase();
        let (sign, digits) = word.split_at(usize::from(word.starts_with(['+', '-'])));
        let (radix, digits) = match digits.split_at_checked(2) {
            Some(("0x", digits)) => (16, digits),
            Some(("0o", digits)) => (8, digits),
            Some(("0b", digits)) => (2, digits),
            _ if digits.contains(['.', 'e']) => {
                return word.parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Float);
            }
            _ if digits.starts_with('0') => (8, digits),
            _ => (10, digits),
        };
        i64::from_str_radix(&format!("{sign}{digits}"), radix).ok().map(Value::Int)
    }

    fn quoted(&mut self, quote: char) -> Result<String, &'static str> {
        // Bytes, because several escapes may spell one character.
        let mut bytes = Vec::new();
        loop {
            bytes.extend(
                self.take_while(|letter| letter != quote && letter != '\\' && letter != '\n').bytes(),
            );
            if self.skip("\\") {
                self.escape(quote, &mut bytes).ok_or("a string has an unknown escape")?;
            } else if self.rest.starts_with(quote) {
                self.take(1);
                return String::from_utf8(bytes).map_err(|_| "a string is not UTF-8");
            } else {
                return Err("a string is not closed");
            }
        }
    }

    fn escape(&mut self, quote: char, bytes: &mut Vec<u8>) -> Option<()> {
        let letter = self.rest.chars().next()?;
        if letter.is_digit(8) {
            bytes.push(self.digits(3, 8)?.try_into().ok()?);
            return Some(());
        }
        self.take(letter.len_utf8());
        let meant = match letter {
            'x' => {
                bytes.push(self.digits(2, 16)?.try_into().ok()?);
                return Some(());
            }
            'u' => char::from_u32(self.digits(4, 16)?)?,
            'U' => char::from_u32(self.digits(8, 16)?)?,
            'a' => '\x07',
            'b' => '\x08',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            _ if letter == '\\' || letter == quote => letter,
            _ => return None,
        };
        bytes.extend(meant.encode_utf8(&mut [0; 4]).bytes());
        Some(())
    }

    fn digits(&mut self, count: usize, radix: u32) -> Option<u32> {
        self.rest.get(..count).filter(|digits| digits.chars().all(|digit| digit.is_digit(radix)))?;
        u32::from_str_radix(self.take(count), radix).ok()
    }
}

fn is_name(letter: char) -> bool {
    letter == '_' || letter.is_alphanumeric()
}
