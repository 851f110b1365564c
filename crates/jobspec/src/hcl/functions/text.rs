//! Functions of strings. They count code points, where Nomad counts a letter and its accents as one.

use regex::RegexBuilder;

use super::{Call, EvalResult, Fault, Function, MANY, Val, budget, format};

pub(super) const FUNCTIONS: &[Function] = &[
    ("chomp", 1..=1, |call| Ok(call.text(0)?.trim_end_matches(['\n', '\r']).into())),
    ("format", 1..=MANY, |call| format::format(&call.text(0)?, &call.arguments[1..], call.budget)),
    ("formatlist", 1..=MANY, formatlist),
    ("indent", 2..=2, |call| {
        let spaces = call[0].count()?;
        budget::admit(spaces)?;
        call.budget.spend(spaces)?;
        replace(&call.text(1)?, "\n", &format!("\n{}", " ".repeat(spaces)))
    }),
    ("join", 2..=MANY, join),
    ("lower", 1..=1, |call| Ok(call.text(0)?.to_lowercase().into())),
    ("regex_replace", 3..=3, regex_replace),
    ("replace", 3..=3, |call| replace(&call.text(0)?, &call.text(1)?, &call.text(2)?)),
    // Nomad's reverses only strings. Its manual says lists.
    ("reverse", 1..=1, |call| match call[0].items() {
        Ok(items) => Val::list(items.iter().rev().cloned()),
        Err(_) => strrev(call),
    }),
    ("split", 2..=2, |call| match (&*call.text(0)?, call.text(1)?) {
        ("", text) => Val::list(text.chars().map(|c| c.to_string().into())),
        (separator, text) => Val::list(text.split(separator).map(Val::from)),
    }),
    ("strlen", 1..=1, |call| Ok(call.text(0)?.chars().count().into())),
    ("strrev", 1..=1, strrev),
    ("substr", 3..=3, substr),
    ("title", 1..=1, title),
    ("trim", 2..=2, |call| {
        let cut: std::collections::BTreeSet<_> = call.text(1)?.chars().collect();
        Ok(call.text(0)?.trim_matches(|c| cut.contains(&c)).into())
    }),
    ("trimprefix", 2..=2, |call| {
        let text = call.text(0)?;
        Ok(text.strip_prefix(&*call.text(1)?).unwrap_or(&text).into())
    }),
    ("trimspace", 1..=1, |call| Ok(call.text(0)?.trim().into())),
    ("trimsuffix", 2..=2, |call| {
        let text = call.text(0)?;
        Ok(text.strip_suffix(&*call.text(1)?).unwrap_or(&text).into())
    }),
    ("upper", 1..=1, |call| Ok(call.text(0)?.to_uppercase().into())),
];

/// The most bytes in a compiled pattern.
const LARGEST_PATTERN: usize = 64 << 10;
/// What ignoring case in one Unicode class may cost: a unit for each character.
const FOLDING: usize = char::MAX as usize;

fn replace(text: &str, old: &str, new: &str) -> EvalResult<Val> {
    budget::admit(text.matches(old).count().saturating_mul(new.len()))?;
    Ok(text.replace(old, new).into())
}

fn strrev(call: &Call) -> EvalResult<Val> {
    Ok(call.text(0)?.chars().rev().collect::<String>().into())
}

fn join(call: &Call) -> EvalResult<Val> {
    let separator = call.text(0)?;
    let mut texts = Vec::new();
    for list in &call.arguments[1..] {
        for item in list.items()? {
            texts.push(item.text()?);
        }
    }
    budget::admit(texts.len().saturating_mul(separator.len()))?;
    Ok(texts.join(&*separator).into())
}

fn substr(call: &Call) -> EvalResult<Val> {
    let (text, offset) = (call.text(0)?, call[1].whole()?);
    let distance = usize::try_from(offset.unsigned_abs()).unwrap_or(usize::MAX);
    let start = if offset < 0 { text.chars().count().saturating_sub(distance) } else { distance };
    let length = usize::try_from(call[2].whole()?).unwrap_or(usize::MAX);
    Ok(text.chars().skip(start).take(length).collect::<String>().into())
}

fn title(call: &Call) -> EvalResult<Val> {
    let mut titled = String::new();
    let mut in_word = false;
    for c in call.text(0)?.chars() {
        if in_word {
            titled.push(c)
        } else {
            titled.extend(c.to_uppercase())
        }
        in_word = c.is_alphanumeric() || c == '_' || !(c.is_ascii() || c.is_whitespace());
    }
    Ok(titled.into())
}

fn formatlist(call: &Call) -> EvalResult<Val> {
    let (pattern, arguments) = (call.text(0)?, &call.arguments[1..]);
    let mut lengths = arguments.iter().filter_map(|argument| argument.items().ok()).map(<[Val]>::len);
    let rows = lengths.next().unwrap_or(1);
    if lengths.any(|length| length != rows) {
        return Err("the lists differ in length".into());
    }
    Val::try_list((0..rows).map(|row| {
        call.budget.spend(arguments.len() * budget::NODE)?;
        let row = arguments.iter().map(|argument| match argument {
            Val::List(items) | Val::Set(items) => items[row].clone(),
            single => single.clone(),
        });
        format::format(&pattern, &row.collect::<Vec<_>>(), call.budget)
    }))
}

fn regex_replace(call: &Call) -> EvalResult<Val> {
    let (text, pattern, replacement) = (call.text(0)?, call.text(1)?, call.text(2)?);
    // A search takes the length of the text times the states of the pattern, which a count multiplies.
    let states = if pattern.contains('{') { pattern.len().max(LARGEST_PATTERN / 32) } else { pattern.len() };
    call.budget.spend(states.saturating_mul(text.len() + 2 * budget::NODE))?;
    let unusable = |reason: &str| {
        Fault::limit(format!("the pattern cannot be used: {reason}"), "correct or simplify it")
    };
    let spelt = drover_template::pattern::from_go(&pattern).map_err(|error| unusable(&error.to_string()))?;
    // Ignoring case in a Unicode class visits each of its characters, whatever the size limit is.
    if pattern.contains("(?") {
        call.budget
            .spend((spelt.matches(r"\p{").count() + spelt.matches(r"\P{").count()).saturating_mul(FOLDING))?;
    }
    let regex = RegexBuilder::new(&spelt).size_limit(LARGEST_PATTERN).build().map_err(|error| {
        unusable(error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: "))
    })?;
    let (mut replaced, mut done) = (String::new(), 0);
    let references = replacement.matches('$').count();
    for captures in regex.captures_iter(&text) {
        let found = captures.get_match();
        // Each search may have looked at all the rest before it settled on its match.
        call.budget.spend(replacement.len() + text.len() - done)?;
        budget::admit(references.saturating_mul(found.len()).saturating_add(replaced.len()))?;
        replaced.push_str(&text[done..found.start()]);
        captures.expand(&replacement, &mut replaced);
        done = found.end();
    }
    Ok((replaced + &text[done..]).into())
}
