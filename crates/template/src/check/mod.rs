//! Finds what would fail if a rendering came to it, from the source alone.
//!
//! None of this decides whether a template parses, so a stored template stays valid when a check is added.

mod literals;
mod shapes;

use std::collections::BTreeMap;

use self::shapes::Shape;
use crate::{
    Options, ParseError,
    tree::{Invocation, Kind, Node, Operand, Pipeline, ROOT, Slot, Term, Tree},
};

pub fn check(tree: &Tree, options: Options) -> Result<(), ParseError> {
    literals::check(&tree.calls, options)?;
    let root = if options.error_on_missing_key { Shape::Nil } else { Shape::Unknown };
    Walk::template(&tree.body, root)?;
    tree.defined.values().try_for_each(|body| Walk::template(body, Shape::Unknown))
}

/// Follows the shape of each value. The parser has bounded the recursion.
struct Walk {
    variables: BTreeMap<Slot, Shape>,
    line: usize,
}

impl Walk {
    fn template(body: &[Node], dot: Shape) -> Result<(), ParseError> {
        Self { variables: [(ROOT, dot)].into(), line: 1 }.nodes(body, dot)
    }

    fn nodes(&mut self, nodes: &[Node], dot: Shape) -> Result<(), ParseError> {
        nodes.iter().try_for_each(|node| self.node(node, dot))
    }

    fn node(&mut self, node: &Node, dot: Shape) -> Result<(), ParseError> {
        self.line = node.line;
        match &node.kind {
            Kind::Action(pipeline) | Kind::Template { argument: Some(pipeline), .. } => {
                self.pipeline(pipeline, dot).map(drop)
            }
            Kind::Choice { branches, otherwise } => {
                for branch in branches {
                    self.line = branch.line;
                    let test = self.pipeline(&branch.test, dot)?;
                    self.nodes(&branch.body, if branch.moves_dot { test } else { dot })?;
                }
                self.nodes(otherwise, dot)
            }
            Kind::Range { over, body, otherwise } => {
                let element = self.pipeline(over, dot)?.element();
                let shapes = if over.declares { [element, Shape::Scalar] } else { [Shape::Unknown; 2] };
                self.variables.extend(over.sets.iter().copied().rev().zip(shapes));
                self.nodes(body, element)?;
                self.nodes(otherwise, dot)
            }
            Kind::Text(_) | Kind::Template { .. } | Kind::Break | Kind::Continue => Ok(()),
        }
    }

    fn pipeline(&mut self, pipeline: &Pipeline, dot: Shape) -> Result<Shape, ParseError> {
        let mut shape = self.operand(&pipeline.first, dot)?;
        for invocation in &pipeline.rest {
            shape = self.call(invocation, Some(shape), dot)?;
        }
        // An assignment may or may not be reached.
        let held = if pipeline.declares { shape } else { Shape::Unknown };
        self.variables.extend(pipeline.sets.iter().map(|slot| (*slot, held)));
        Ok(shape)
    }

    fn operand(&mut self, operand: &Operand, dot: Shape) -> Result<Shape, ParseError> {
        let shape = match &operand.term {
            Term::Dot => dot,
            // A variable often starts as "" or 0, to be assigned in a later turn of a loop.
            Term::Literal(_) => Shape::Unknown,
            Term::Variable(slot) => self.variables.get(slot).copied().unwrap_or(Shape::Unknown),
            Term::Call(invocation) => self.call(invocation, None, dot)?,
            Term::Group(pipeline) => self.pipeline(pipeline, dot)?,
        };
        let shape = operand.fields.iter().try_fold(shape, |shape, name| shape.field(name));
        shape.map_err(|reason| ParseError::at(self.line, reason))
    }

    fn call(
        &mut self,
        invocation: &Invocation,
        piped: Option<Shape>,
        dot: Shape,
    ) -> Result<Shape, ParseError> {
        let arguments = invocation.arguments.iter().map(|operand| self.operand(operand, dot));
        let mut arguments = arguments.collect::<Result<Vec<_>, _>>()?;
        arguments.extend(piped);
        Ok(shapes::of_result(invocation.function.name, &arguments))
    }
}
