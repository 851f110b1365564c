//! Builds a template's blocks from its pieces, and refuses what could never render.

mod pipeline;
mod scope;

use std::{collections::BTreeMap, fmt::Display, mem, vec};

use self::scope::LexicalScope;
use super::{
    ParseError,
    fault::excerpt,
    lex::{Piece, Token},
    limits,
    tree::{Branch, CallSite, Kind, Node, Tree},
};

pub fn tree(pieces: Vec<(usize, Piece<'_>)>) -> Result<Tree, ParseError> {
    let mut parser = Parser {
        pieces: pieces.into_iter(),
        tokens: Vec::new().into_iter(),
        line: 1,
        depth: 0,
        in_loop: false,
        scope: LexicalScope::new(),
        defined: BTreeMap::new(),
        called: Vec::new(),
        calls: Vec::new(),
    };
    let (body, Stop::Input) = parser.nodes()? else {
        return Err(parser.error("there is no block for this end or else"));
    };
    if let Some((line, name)) = parser.called.iter().find(|(_, name)| !parser.defined.contains_key(name)) {
        return Err(ParseError::at(*line, format!("the template {:?} is not defined", excerpt(name))));
    }
    let sources = parser.calls.iter().filter_map(|call| call.function.source).collect();
    Ok(Tree { body, defined: parser.defined, sources, calls: parser.calls })
}

/// What ended a run of nodes.
enum Stop {
    Input,
    End,
    /// The rest of its action is still to be read.
    Else,
}

struct Parser<'a> {
    pieces: vec::IntoIter<(usize, Piece<'a>)>,
    /// What is left of the current action.
    tokens: vec::IntoIter<Token<'a>>,
    line: usize,
    depth: usize,
    in_loop: bool,
    scope: LexicalScope<'a>,
    defined: BTreeMap<String, Vec<Node>>,
    called: Vec<(usize, String)>,
    calls: Vec<CallSite>,
}

impl<'a> Parser<'a> {
    fn error(&self, reason: impl Display) -> ParseError {
        ParseError::at(self.line, reason)
    }

    fn ahead(&self) -> &[Token<'a>] {
        self.tokens.as_slice()
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        let found = matches!(self.ahead(), [Token::Word(word), ..] if *word == keyword);
        if found {
            self.tokens.next();
        }
        found
    }

    fn end_of_action(&self) -> Result<(), ParseError> {
        if self.ahead().is_empty() { Ok(()) } else { Err(self.error("the action goes on past its end")) }
    }

    /// All recursion passes through here.
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T, ParseError>) -> Result<T, ParseError> {
        if self.depth == limits::NESTING {
            return Err(
                self.error(format!("blocks and parentheses are nested more than {} deep", self.depth))
            );
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn nodes(&mut self) -> Result<(Vec<Node>, Stop), ParseError> {
        let mut nodes = Vec::new();
        while let Some((line, piece)) = self.pieces.next() {
            self.line = line;
            match piece {
                Piece::Text(text) => nodes.push(Node { line, kind: Kind::Text(text.to_owned()) }),
                Piece::Action(tokens) => {
                    self.tokens = tokens.into_iter();
                    if self.keyword("end") {
                        return self.end_of_action().map(|()| (nodes, Stop::End));
                    } else if self.keyword("else") {
                        return Ok((nodes, Stop::Else));
                    } else if self.keyword("define") {
                        self.define()?;
                    } else {
                        nodes.push(Node { line, kind: self.action()? });
                    }
                }
            }
        }
        Ok((nodes, Stop::Input))
    }

    /// The nodes after the current action, and whether an `else` ended them.
    fn body(&mut self) -> Result<(Vec<Node>, bool), ParseError> {
        self.end_of_action()?;
        let (line, mark) = (self.line, self.scope.mark());
        let (nodes, stop) = self.nested(Self::nodes)?;
        self.scope.leave(mark);
        match stop {
            Stop::Input => Err(ParseError::at(line, "this block has no end")),
            Stop::End => Ok((nodes, false)),
            Stop::Else => Ok((nodes, true)),
        }
    }

    fn last_body(&mut self) -> Result<Vec<Node>, ParseError> {
        match self.body()? {
            (nodes, false) => Ok(nodes),
            (_, true) => Err(self.error("expected end, not else")),
        }
    }

    fn action(&mut self) -> Result<Kind, ParseError> {
        let kind = match self.ahead() {
            [Token::Word("if" | "with"), ..] => self.choice()?,
            [Token::Word("range"), ..] => self.range()?,
            [Token::Word("template" | "block"), ..] => self.template()?,
            [Token::Word("break" | "continue"), ..] if !self.in_loop => {
                return Err(self.error("break and continue belong in a range"));
            }
            [Token::Word("break" | "continue"), ..] => match self.tokens.next() {
                Some(Token::Word("break")) => Kind::Break,
                _ => Kind::Continue,
            },
            _ => Kind::Action(self.pipeline(1)?),
        };
        self.end_of_action().map(|()| kind)
    }

    fn choice(&mut self) -> Result<Kind, ParseError> {
        let mark = self.scope.mark();
        let mut branches = Vec::new();
        let otherwise = loop {
            let moves_dot = self.keyword("with");
            if !moves_dot && !self.keyword("if") {
                break self.last_body()?;
            }
            let (line, test) = (self.line, self.pipeline(1)?);
            let (body, has_else) = self.body()?;
            branches.push(Branch { line, test, moves_dot, body });
            if !has_else {
                break Vec::new();
            }
        };
        self.scope.leave(mark);
        Ok(Kind::Choice { branches, otherwise })
    }

    fn range(&mut self) -> Result<Kind, ParseError> {
        self.tokens.next();
        let mark = self.scope.mark();
        let over = self.pipeline(2)?;
        let was_in_loop = mem::replace(&mut self.in_loop, true);
        let (body, has_else) = self.body()?;
        self.in_loop = was_in_loop;
        let otherwise = if has_else { self.last_body()? } else { Vec::new() };
        self.scope.leave(mark);
        Ok(Kind::Range { over, body, otherwise })
    }

    fn template(&mut self) -> Result<Kind, ParseError> {
        let defines = matches!(self.tokens.next(), Some(Token::Word("block")));
        let name = self.name()?;
        let argument = if self.ahead().is_empty() { None } else { Some(self.pipeline(0)?) };
        self.called.push((self.line, name.clone()));
        if defines {
            self.definition(name.clone())?;
        }
        Ok(Kind::Template { name, argument })
    }

    fn define(&mut self) -> Result<(), ParseError> {
        if self.depth > 0 {
            return Err(self.error("define cannot be inside a block"));
        }
        let name = self.name()?;
        self.definition(name)
    }

    fn definition(&mut self, name: String) -> Result<(), ParseError> {
        let line = self.line;
        let outer = (mem::replace(&mut self.scope, LexicalScope::new()), mem::take(&mut self.in_loop));
        let body = self.last_body()?;
        (self.scope, self.in_loop) = outer;
        if self.defined.contains_key(&name) {
            return Err(ParseError::at(line, format!("the template {:?} is defined twice", excerpt(&name))));
        }
        self.defined.insert(name, body);
        Ok(())
    }

    fn name(&mut self) -> Result<String, ParseError> {
        let name = match self.tokens.next() {
            Some(Token::Literal(value)) => value.as_str().map(str::to_owned),
            _ => None,
        };
        name.ok_or_else(|| self.error("expected a template's name in quotes"))
    }
}
