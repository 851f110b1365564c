//! Builds the pipeline in an action, and checks its variables, functions and numbers of arguments.

use super::Parser;
use crate::{
    ParseError,
    fault::excerpt,
    functions::{self, Function},
    lex::Token,
    tree::{CallSite, Invocation, Operand, Pipeline, Slot, Term},
};

impl Parser<'_> {
    /// It may set as many as `most` variables.
    pub(super) fn pipeline(&mut self, most: usize) -> Result<Pipeline, ParseError> {
        use Token::{Assign, Comma, Declare, Variable};
        let names = match *self.ahead() {
            [Variable(name), Declare | Assign, ..] => vec![name],
            [Variable(key), Comma, Variable(value), Declare | Assign, ..] => vec![key, value],
            _ => Vec::new(),
        };
        if names.len() > most {
            return Err(self.error("too many variables are set here"));
        }
        let declares = !names.is_empty() && matches!(self.tokens.nth(2 * names.len() - 1), Some(Declare));

        let first = self.first_command()?;
        let mut rest = Vec::new();
        while let [Token::Pipe, ..] = self.ahead() {
            self.tokens.next();
            let Some(Token::Word(word)) = self.tokens.next() else {
                return Err(self.error("expected a function after \"|\""));
            };
            let function = self.function(word)?;
            let arguments = self.arguments()?;
            let piped = if rest.is_empty() { first.literal() } else { None };
            let literals = arguments.iter().map(Operand::literal).chain([piped]).collect();
            self.note(CallSite { line: self.line, function, literals })?;
            rest.push(Invocation { function, arguments });
        }

        // Only now, so that `$x := $x` reads the outer one.
        let slot = |name| if declares { Ok(self.scope.declare(name)) } else { self.variable(name) };
        Ok(Pipeline { sets: names.into_iter().map(slot).collect::<Result<_, _>>()?, declares, first, rest })
    }

    fn first_command(&mut self) -> Result<Operand, ParseError> {
        let [Token::Word(word), ..] = *self.ahead() else {
            let operand = self.operand()?;
            if !self.ends_command() {
                return Err(self.error("only a function takes arguments"));
            }
            return Ok(operand);
        };
        self.tokens.next();
        let function = self.function(word)?;
        let fields = self.fields();
        let arguments = if fields.is_empty() { self.arguments()? } else { Vec::new() };
        Ok(Operand { term: Term::Call(self.invocation(function, arguments)?), fields })
    }

    fn ends_command(&self) -> bool {
        matches!(self.ahead(), [] | [Token::Pipe | Token::Close, ..])
    }

    fn arguments(&mut self) -> Result<Vec<Operand>, ParseError> {
        let mut arguments = Vec::new();
        while !self.ends_command() {
            arguments.push(self.operand()?);
        }
        Ok(arguments)
    }

    fn operand(&mut self) -> Result<Operand, ParseError> {
        let term = match self.tokens.next() {
            Some(Token::Dot) => Term::Dot,
            Some(Token::Literal(value)) => Term::Literal(value),
            Some(Token::Variable(name)) => Term::Variable(self.variable(name)?),
            Some(Token::Word(word)) => {
                let function = self.function(word)?;
                Term::Call(self.invocation(function, Vec::new())?)
            }
            Some(Token::Open) => {
                let pipeline = self.nested(|parser| parser.pipeline(1))?;
                let Some(Token::Close) = self.tokens.next() else {
                    return Err(self.error("a parenthesis is not closed"));
                };
                Term::Group(Box::new(pipeline))
            }
            _ => return Err(self.error("expected a value")),
        };
        Ok(Operand { term, fields: self.fields() })
    }

    fn fields(&mut self) -> Vec<String> {
        let mut fields = Vec::new();
        while let [Token::Field(name), ..] = *self.ahead() {
            self.tokens.next();
            fields.push(name.to_owned());
        }
        fields
    }

    fn variable(&self, name: &str) -> Result<Slot, ParseError> {
        self.scope.find(name).ok_or_else(|| self.error(format!("${} is not declared", excerpt(name))))
    }

    fn function(&mut self, word: &str) -> Result<&'static Function, ParseError> {
        // The scratchpad is the one value with methods, so they are functions with a dot in their names.
        let name = match *self.ahead() {
            [Token::Field(method), ..] if word == "scratch" => {
                self.tokens.next();
                format!("{word}.{method}")
            }
            _ => word.to_owned(),
        };
        functions::find(&name).ok_or_else(|| ParseError {
            missing: functions::missing_feature(&name),
            ..self.error(functions::refusal(&name))
        })
    }

    /// A call that nothing is piped into.
    fn invocation(
        &mut self,
        function: &'static Function,
        arguments: Vec<Operand>,
    ) -> Result<Invocation, ParseError> {
        self.note(CallSite {
            line: self.line,
            function,
            literals: arguments.iter().map(Operand::literal).collect(),
        })?;
        // Values are never changed in place, so the change could not be seen anywhere else.
        if matches!(function.name, "sprig_set" | "sprig_unset")
            && arguments.first().and_then(Operand::variable).is_none()
        {
            return Err(self
                .error(format!("{} changes only a map that is in a variable, such as $map", function.name)));
        }
        Ok(Invocation { function, arguments })
    }

    /// Keeps the call, if it has a number of arguments that its function takes.
    fn note(&mut self, call: CallSite) -> Result<(), ParseError> {
        let (function, given) = (call.function, call.literals.len());
        if function.arity.contains(&given) {
            self.calls.push(call);
            return Ok(());
        }
        let takes = match (*function.arity.start(), *function.arity.end()) {
            (1, 1) => "1 argument".to_owned(),
            (least, most) if least == most => format!("{least} arguments"),
            (least, functions::ANY) => format!("{least} or more arguments"),
            (least, most) => format!("{least} to {most} arguments"),
        };
        Err(self.error(format!("{} takes {takes}, not {given}", function.name)))
    }
}
