//! Walks a template and writes its content.
//!
//! What depends on an unanswered query is pending. It prints nothing and its blocks are skipped, so the
//! pass goes on and finds the other queries.

use std::{collections::BTreeMap, mem};

use super::{
    fault::Fault,
    functions::{self, Body, Call},
    limits::{self, Buffer},
    state::State,
    tree::{Branch, Invocation, Kind, Node, Operand, Pipeline, ROOT, Slot, Term, Tree},
    value::{Held, MapShape, Value},
};

pub fn render(tree: &Tree, state: &mut State<'_>) -> Result<String, String> {
    // In Go, any field of the outermost dot is nil too.
    let dot = if state.options.error_on_missing_key {
        Value::Nil
    } else {
        Value::Missing("there is no value here".into())
    };
    let mut walk = Walk {
        tree,
        state,
        variables: BTreeMap::new(),
        out: Buffer::default(),
        seen: Seen::default(),
        depth: 0,
        line: 1,
        failed: None,
    };
    match walk.template(&tree.body, Held::public(dot)) {
        Ok(()) => Ok(walk.out.as_str().to_owned()),
        Err(fault) => Err(match walk.failed {
            Some(function) => format!("line {}: {function}: {fault}", walk.line),
            None => format!("line {}: {fault}", walk.line),
        }),
    }
}

#[derive(PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
}

/// What functions have returned while the current output was written.
#[derive(Default)]
struct Seen {
    pending: bool,
    secret: bool,
}

struct Walk<'a, 'f> {
    tree: &'a Tree,
    state: &'a mut State<'f>,
    /// Those of the template that is running.
    variables: BTreeMap<Slot, Held>,
    out: Buffer,
    seen: Seen,
    depth: usize,
    /// With `failed`, the place of a fault.
    line: usize,
    failed: Option<&'static str>,
}

impl Walk<'_, '_> {
    /// All recursion passes through here.
    fn nested<T>(&mut self, walk: impl FnOnce(&mut Self) -> Result<T, Fault>) -> Result<T, Fault> {
        if self.depth == limits::DEPTH {
            return Err(Fault::Depth);
        }
        self.state.budget.step(1)?;
        self.depth += 1;
        let result = walk(self);
        self.depth -= 1;
        result
    }

    fn template(&mut self, body: &[Node], dot: Held) -> Result<(), Fault> {
        let line = self.line;
        let outer = mem::replace(&mut self.variables, [(ROOT, dot.clone())].into());
        self.nodes(body, &dot)?;
        (self.variables, self.line) = (outer, line);
        Ok(())
    }

    fn named_template(&mut self, name: &str, dot: Held) -> Result<(), Fault> {
        self.state.budget.read(name.len())?;
        let body = self.tree.defined.get(name).ok_or(Fault::Invalid("no template has that name"))?;
        self.template(body, dot)
    }

    fn nodes(&mut self, nodes: &[Node], dot: &Held) -> Result<Flow, Fault> {
        self.nested(|walk| {
            for node in nodes {
                let flow = walk.node(node, dot)?;
                if flow != Flow::Next {
                    return Ok(flow);
                }
            }
            Ok(Flow::Next)
        })
    }

    fn node(&mut self, node: &Node, dot: &Held) -> Result<Flow, Fault> {
        self.line = node.line;
        self.state.budget.step(1)?;
        match &node.kind {
            Kind::Text(text) => self.write(text)?,
            Kind::Action(pipeline) => {
                let held = self.pipeline(pipeline, dot)?;
                if pipeline.sets.is_empty() {
                    self.print(&held.value)?;
                }
            }
            Kind::Choice { branches, otherwise } => return self.choice(branches, otherwise, dot),
            Kind::Range { over, body, otherwise } => return self.range(over, body, otherwise, dot),
            Kind::Template { name, argument } => {
                let argument = argument.as_ref().map(|pipeline| self.pipeline(pipeline, dot)).transpose()?;
                self.named_template(name, argument.unwrap_or(Held::public(Value::Nil)))?;
            }
            Kind::Break => return Ok(Flow::Break),
            Kind::Continue => return Ok(Flow::Continue),
        }
        Ok(Flow::Next)
    }

    fn print(&mut self, value: &Value) -> Result<(), Fault> {
        if value.is_nil() && !self.state.options.error_on_missing_key {
            return self.write("<no value>");
        }
        let mut text = Buffer::default();
        value.print_with(self.state.nil_text(), &mut text)?;
        self.write(text.as_str())
    }

    fn write(&mut self, text: &str) -> Result<(), Fault> {
        if self.out.as_str().len() + text.len() > limits::OUTPUT_BYTES {
            return Err(Fault::Output);
        }
        self.state.budget.make(text.len())?;
        self.out.push(text)
    }

    fn choice(&mut self, branches: &[Branch], otherwise: &[Node], dot: &Held) -> Result<Flow, Fault> {
        for branch in branches {
            self.line = branch.line;
            let test = self.pipeline(&branch.test, dot)?;
            if let Value::Pending = test.value {
                return Ok(Flow::Next);
            }
            if test.value.is_true() {
                return self.nodes(&branch.body, if branch.moves_dot { &test } else { dot });
            }
        }
        self.nodes(otherwise, dot)
    }

    fn range(
        &mut self,
        over: &Pipeline,
        body: &[Node],
        otherwise: &[Node],
        dot: &Held,
    ) -> Result<Flow, Fault> {
        let whole = self.pipeline(over, dot)?;
        let pairs: Box<dyn Iterator<Item = (Value, Value)>> = match &whole.value {
            Value::Pending => return Ok(Flow::Next),
            Value::Nil | Value::Missing(_) => Box::new(std::iter::empty()),
            Value::Int(count) => Box::new((0..*count).map(|number| (Value::Int(number), Value::Int(number)))),
            Value::List(list) => Box::new((0..).map(Value::Int).zip(list.items.iter().cloned())),
            Value::Map(map, MapShape::Ports) => {
                self.state.budget.step(map.items.len())?;
                let groups =
                    map.items.iter().filter_map(|(port, group)| Some((port.parse().ok()?, group.clone())));
                Box::new(
                    groups
                        .collect::<BTreeMap<_, _>>()
                        .into_iter()
                        .map(|(port, group)| (Value::Int(port), group)),
                )
            }
            Value::Map(map, _) => {
                Box::new(map.items.iter().map(|(key, value)| (Value::Text(key.clone()), value.clone())))
            }
            other => return Err(other.is_not("a list, a map or an integer to range over")),
        };
        let mut pairs = pairs.peekable();
        if pairs.peek().is_none() {
            return self.nodes(otherwise, dot);
        }
        for (key, value) in pairs {
            let element = whole.derive(value);
            // A lone variable takes the element.
            self.variables.extend(over.sets.iter().copied().rev().zip([element.clone(), whole.derive(key)]));
            if self.nodes(body, &element)? == Flow::Break {
                break;
            }
        }
        Ok(Flow::Next)
    }

    fn pipeline(&mut self, pipeline: &Pipeline, dot: &Held) -> Result<Held, Fault> {
        let mut held = self.operand(&pipeline.first, dot)?;
        for invocation in &pipeline.rest {
            held = self.invoke(invocation, Some(held), dot)?;
        }
        self.variables.extend(pipeline.sets.iter().map(|slot| (*slot, held.clone())));
        Ok(held)
    }

    fn operand(&mut self, operand: &Operand, dot: &Held) -> Result<Held, Fault> {
        self.state.budget.step(1)?;
        let mut held = match &operand.term {
            Term::Dot => dot.clone(),
            Term::Literal(value) => Held::public(value.clone()),
            // Unset only if `and` or `or` skipped its declaration.
            Term::Variable(slot) => self.variables.get(slot).cloned().unwrap_or(Held::public(Value::Nil)),
            Term::Call(invocation) => self.invoke(invocation, None, dot)?,
            Term::Group(pipeline) => self.nested(|walk| walk.pipeline(pipeline, dot))?,
        };
        for name in &operand.fields {
            self.state.budget.step(1)?;
            self.state.budget.read(name.len())?;
            held.value = functions::field(&held.value, name, self.state)?;
            self.seen.pending |= matches!(held.value, Value::Pending);
        }
        Ok(held)
    }

    fn invoke(&mut self, invocation: &Invocation, piped: Option<Held>, dot: &Held) -> Result<Held, Fault> {
        let function = invocation.function;
        self.state.budget.step(1)?;
        let mut arguments = Vec::new();
        for operand in &invocation.arguments {
            let held = self.operand(operand, dot)?;
            if let Body::StopsAt(truth) = function.body
                && (matches!(held.value, Value::Pending) || held.value.is_true() == truth)
            {
                return Ok(held);
            }
            arguments.push(held);
        }
        arguments.extend(piped);
        if arguments.iter().any(|argument| matches!(argument.value, Value::Pending)) {
            return Ok(Held::public(Value::Pending));
        }
        let result = match function.body {
            Body::StopsAt(_) => Ok(arguments.pop().unwrap_or(Held::public(Value::Nil))),
            Body::Template => Ok(self.capture(&arguments)?),
            Body::Makes(run) | Body::Changes(run) => Call::new(&arguments, self.state).make(run),
            Body::Picks(run) => Call::new(&arguments, self.state).pick(run),
        };
        let held = result.inspect_err(|_| self.failed = Some(function.name))?;
        self.seen.pending |= matches!(held.value, Value::Pending);
        self.seen.secret |= held.is_secret;
        if let Body::Changes(_) = function.body
            && let Some(slot) = invocation.arguments.first().and_then(Operand::variable)
        {
            self.variables.insert(slot, held.clone());
        }
        Ok(held)
    }

    /// The output of a defined template, as a string.
    fn capture(&mut self, arguments: &[Held]) -> Result<Held, Fault> {
        let name = Call::new(arguments, self.state).text(0)?;
        let dot = arguments.get(1).cloned().unwrap_or(Held::public(Value::Nil));
        let (outer, before) = (mem::take(&mut self.out), mem::take(&mut self.seen));
        self.named_template(name, dot)?;
        let text = mem::replace(&mut self.out, outer);
        let seen = mem::replace(&mut self.seen, before);
        Ok(Held {
            value: if seen.pending { Value::Pending } else { text.into() },
            is_secret: seen.secret || arguments.iter().any(|argument| argument.is_secret),
        })
    }
}
