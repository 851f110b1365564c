//! The value of an expression.

use std::{collections::BTreeMap, rc::Rc};

use hcl_edit::{
    Decorated,
    expr::{
        BinaryOp, BinaryOperator, Conditional, Expression, ForExpr, ObjectKey, Traversal, TraversalOperator,
        UnaryOperator,
    },
};

use super::{
    budget::NODE,
    fault::{EvalResult, Fault},
    scope::{EvalScope, range},
    value::{Entries, Val},
};

/// Brackets and operators are bounded by the parser, but locals that wait for each other add up.
const DEEPEST_EVALUATION: usize = 512;

impl EvalScope<'_> {
    pub fn evaluate(&mut self, expression: &Expression) -> EvalResult<Val> {
        self.depth += 1;
        let result = if self.depth > DEEPEST_EVALUATION {
            let message = format!("expressions and locals are nested more than {DEEPEST_EVALUATION} deep");
            Err(Fault::limit(message, "define each local after those that it uses"))
        } else {
            self.budget.spend(NODE).and_then(|()| self.value_of(expression))
        };
        self.depth -= 1;
        result.map_err(|fault| fault.at(&self.span(expression)))
    }

    /// Evaluates and converts, and blames the expression if either fails.
    pub fn evaluate_as<T>(
        &mut self,
        expression: &Expression,
        to: fn(&Val) -> EvalResult<T>,
    ) -> EvalResult<T> {
        to(&self.evaluate(expression)?).map_err(|fault| fault.at(&self.span(expression)))
    }

    fn value_of(&mut self, expression: &Expression) -> EvalResult<Val> {
        if self.is_run_time(expression) {
            return self.text(&format!("${{{}}}", self.span(expression).text()));
        }
        match expression {
            Expression::Null(_) => Ok(Val::Null),
            Expression::Bool(bool) => Ok(Val::Bool(**bool)),
            Expression::Number(number) => Val::from(number.value().to_string()).number().map(Val::Number),
            Expression::String(text) => self.text(text),
            Expression::StringTemplate(template) => self.quoted(template),
            Expression::HeredocTemplate(heredoc) => self.heredoc(heredoc, range(expression)),
            Expression::Array(items) => Val::try_list(items.iter().map(|item| self.evaluate(item))),
            Expression::Object(object) => {
                let entries = object.iter().map(|(key, v)| Ok((self.key(key)?, self.evaluate(v.expr())?)));
                Val::map(entries.collect::<EvalResult<_>>()?)
            }
            Expression::Parenthesis(inner) => self.evaluate(inner.inner()),
            Expression::Variable(name) => self.bound(name).map_or_else(|| self.members(name), Ok),
            Expression::Traversal(traversal) => self.traversal(traversal),
            Expression::Conditional(conditional) => self.conditional(conditional),
            Expression::FuncCall(call) => self.call(call),
            Expression::UnaryOp(unary) => Ok(match *unary.operator {
                UnaryOperator::Not => Val::Bool(!self.evaluate_as(&unary.expr, Val::bool)?),
                UnaryOperator::Neg => Val::Number(self.evaluate_as(&unary.expr, Val::number)?.negated()?),
            }),
            Expression::BinaryOp(binary) => self.binary(binary),
            Expression::ForExpr(each) => self.comprehension(each),
        }
    }

    pub fn text(&self, text: &str) -> EvalResult<Val> {
        self.budget.spend(text.len())?;
        Ok(text.into())
    }

    /// Whether this is a name that the file does not define, or a fixed path into one. Nomad leaves such
    /// a reference in the job, for the scheduler or the client to resolve.
    pub fn is_run_time(&self, expression: &Expression) -> bool {
        match expression {
            Expression::Variable(name) => {
                !matches!(name.as_str(), "var" | "local") && self.bound(name).is_none()
            }
            Expression::Traversal(traversal) => {
                self.is_run_time(&traversal.expr)
                    && traversal.operators.iter().all(|operator| match operator.value() {
                        TraversalOperator::GetAttr(_) | TraversalOperator::LegacyIndex(_) => true,
                        TraversalOperator::Index(key) => key.is_str() || key.is_number(),
                        _ => false,
                    })
            }
            _ => false,
        }
    }

    pub fn key(&mut self, key: &ObjectKey) -> EvalResult<Rc<str>> {
        match key {
            // The parser may have been shown a name in place of a repeated key.
            ObjectKey::Ident(name) => self.text(self.span(name).text().trim_matches('"'))?.text(),
            ObjectKey::Expression(Expression::Null(_)) => Ok("null".into()),
            ObjectKey::Expression(path @ Expression::Traversal(_)) if self.is_run_time(path) => {
                Err(Fault::new("a key with a dot must be quoted", "put it in quotes").at(&self.span(path)))
            }
            ObjectKey::Expression(expression) => self.evaluate_as(expression, Val::text),
        }
    }

    fn traversal(&mut self, traversal: &Traversal) -> EvalResult<Val> {
        // A local is evaluated when it is first used, so `local.a` must not evaluate all of `local`.
        if let Expression::Variable(root) = &traversal.expr
            && matches!(root.as_str(), "var" | "local")
            && self.bound(root).is_none()
            && let Some((first, rest)) = traversal.operators.split_first()
            && let Some(name) = self.selector(first)?
        {
            let member = self.member(root, &name.text()?)?;
            return self.follow(member, rest);
        }
        if traversal.expr.is_number() {
            return Err(Fault::new("a number has at most one dot", "put an address or a version in quotes"));
        }
        let start = self.evaluate(&traversal.expr)?;
        self.follow(start, &traversal.operators)
    }

    /// `None` for a splat.
    fn selector(&mut self, operator: &TraversalOperator) -> EvalResult<Option<Val>> {
        let key = match operator {
            TraversalOperator::GetAttr(name) => name.as_str().into(),
            TraversalOperator::LegacyIndex(index) => index.to_string().into(),
            TraversalOperator::Index(key) => self.evaluate(key)?,
            TraversalOperator::AttrSplat(_) | TraversalOperator::FullSplat(_) => return Ok(None),
        };
        self.budget.spend(key.size())?;
        Ok(Some(key))
    }

    fn follow(&mut self, mut value: Val, mut path: &[Decorated<TraversalOperator>]) -> EvalResult<Val> {
        while let Some((operator, rest)) = path.split_first() {
            path = rest;
            if let Some(key) = self.selector(operator)? {
                value = value.get(&key)?;
                continue;
            }
            // `[*]` applies all the rest to each element, and `.*` only the names that follow it.
            let is_name = |next: &&Decorated<TraversalOperator>| {
                matches!(next.value(), TraversalOperator::GetAttr(_) | TraversalOperator::LegacyIndex(_))
            };
            let is_full = matches!(operator.value(), TraversalOperator::FullSplat(_));
            let (each, after) =
                rest.split_at(if is_full { rest.len() } else { rest.iter().take_while(is_name).count() });
            let items = match &value {
                Val::Null => &[],
                other => other.items().unwrap_or(std::slice::from_ref(other)),
            };
            self.budget.spend(NODE * (items.len() + 1))?;
            if self.depth > DEEPEST_EVALUATION {
                return Err(Fault::limit("too many splats follow each other", "use flatten()"));
            }
            self.depth += 1;
            let splatted = Val::try_list(items.iter().map(|item| self.follow(item.clone(), each)));
            self.depth -= 1;
            (value, path) = (splatted?, after);
        }
        Ok(value)
    }

    fn conditional(&mut self, conditional: &Conditional) -> EvalResult<Val> {
        let Conditional { cond_expr, true_expr, false_expr, .. } = conditional;
        let (chosen, other) = if self.evaluate_as(cond_expr, Val::bool)? {
            (true_expr, false_expr)
        } else {
            (false_expr, true_expr)
        };
        match self.evaluate(chosen)? {
            // Both results must have one type, and a string can hold a number.
            value @ (Val::Number(_) | Val::Bool(_)) if other.is_str() => value.text().map(Val::Text),
            value => Ok(value),
        }
    }

    fn binary(&mut self, binary: &BinaryOp) -> EvalResult<Val> {
        use BinaryOperator::{And, Eq, Greater, GreaterEq, Less, LessEq, NotEq, Or};
        let (left, operator, right) = (&binary.lhs_expr, *binary.operator, &binary.rhs_expr);
        Ok(Val::Bool(match operator {
            And => self.evaluate_as(left, Val::bool)? && self.evaluate_as(right, Val::bool)?,
            Or => self.evaluate_as(left, Val::bool)? || self.evaluate_as(right, Val::bool)?,
            Eq | NotEq => {
                let (left, right) = (self.evaluate(left)?, self.evaluate(right)?);
                self.budget.spend(left.size().min(right.size()))?;
                (left == right) == (operator == Eq)
            }
            _ => {
                let (left, right) =
                    (self.evaluate_as(left, Val::number)?, self.evaluate_as(right, Val::number)?);
                match operator {
                    Less => left.compare(right).is_lt(),
                    LessEq => left.compare(right).is_le(),
                    Greater => left.compare(right).is_gt(),
                    GreaterEq => left.compare(right).is_ge(),
                    _ => return left.apply(operator, right).map(Val::Number),
                }
            }
        }))
    }

    fn comprehension(&mut self, each: &ForExpr) -> EvalResult<Val> {
        let intro = &each.intro;
        let collection = self.evaluate_as(&intro.collection_expr, Val::iterable)?;
        let mut items = Vec::new();
        let mut groups = BTreeMap::<Rc<str>, Vec<Val>>::new();
        for (key, value) in collection.pairs()? {
            let names = [
                (intro.key_var.as_ref().map(|name| name.as_str()), &key),
                (Some(intro.value_var.as_str()), &value),
            ];
            self.binding(&names, |scope| {
                if let Some(filter) = &each.cond
                    && !scope.evaluate_as(&filter.expr, Val::bool)?
                {
                    return Ok(());
                }
                let Some(key_expr) = &each.key_expr else {
                    items.push(scope.evaluate(&each.value_expr)?);
                    return Ok(());
                };
                let key = scope.evaluate_as(key_expr, Val::text)?;
                scope.budget.spend(NODE + key.len())?;
                if !each.grouping && groups.contains_key(&key) {
                    let advice = "make the keys distinct, or group the values by writing `...` after them";
                    return Err(Fault::new(format!("two items have the key {key:?}"), advice));
                }
                groups.entry(key).or_default().push(scope.evaluate(&each.value_expr)?);
                Ok(())
            })?;
        }
        if each.key_expr.is_none() {
            return Val::list(items);
        }
        let entries = groups.into_iter().map(|(key, mut group)| {
            Ok((key, if each.grouping { Val::list(group)? } else { group.pop().unwrap_or(Val::Null) }))
        });
        Val::map(entries.collect::<EvalResult<Entries>>()?)
    }
}
