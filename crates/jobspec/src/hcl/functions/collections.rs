//! Functions of lists, sets and maps.

use std::collections::BTreeSet;

use super::{Call, EvalResult, Function, MANY, Val, budget};
use crate::hcl::value::Entries;

pub(super) const FUNCTIONS: &[Function] = &[
    ("chunklist", 2..=2, |call| match call[1].count()? {
        0 => Val::list([call[0].clone()]),
        size => Val::try_list(call[0].items()?.chunks(size).map(|chunk| Val::list(chunk.to_vec()))),
    }),
    // Unlike Terraform's, it takes an empty string for a value.
    ("coalesce", 1..=MANY, |call| {
        let first = unified(call.arguments)?.into_iter().find(|value| *value != Val::Null);
        first.ok_or_else(|| "every argument is null".into())
    }),
    ("coalescelist", 1..=MANY, |call| {
        for list in call.arguments.iter().filter(|list| **list != Val::Null) {
            if !list.items()?.is_empty() {
                return Ok(list.clone());
            }
        }
        Err("every list is empty".into())
    }),
    ("compact", 1..=1, |call| {
        let kept = call[0].items()?.iter().filter(|item| **item != Val::Null && **item != "".into());
        Val::try_list(kept.map(|item| item.text().map(Val::Text)))
    }),
    ("concat", 1..=MANY, |call| Val::list(lists(call)?.concat())),
    ("contains", 2..=2, |call| Ok(Val::Bool(call[0].items()?.contains(&call[1])))),
    ("distinct", 1..=1, |call| {
        let mut seen = BTreeSet::new();
        Val::list(unified(call[0].items()?)?.into_iter().filter(|item| seen.insert(item.to_json())))
    }),
    ("element", 2..=2, |call| {
        let (items, at) = (call[0].items()?, call[1].whole()?);
        let at = at.checked_rem_euclid(items.len() as i64).ok_or("the list is empty")?;
        Ok(items[at as usize].clone())
    }),
    ("flatten", 1..=1, |call| {
        let mut flat = Vec::new();
        flatten(call[0].items()?, &mut flat);
        Val::list(flat)
    }),
    // Nomad's picks an element, where Terraform's searches for one.
    ("index", 2..=2, |call| call[0].get(&call[1])),
    ("keys", 1..=1, |call| Val::list(call[0].entries()?.keys().cloned().map(Val::Text))),
    ("length", 1..=1, |call| match &call[0] {
        Val::Map(entries) => Ok(entries.len().into()),
        other => Ok(other.items()?.len().into()),
    }),
    ("lookup", 2..=3, |call| match call[0].entries()?.get(&call.text(1)?).or(call.arguments.get(2)) {
        Some(value) => Ok(value.clone()),
        None => call[0].get(&call[1]),
    }),
    ("merge", 0..=MANY, |call| {
        let mut merged = Entries::new();
        for map in call.arguments.iter().filter(|map| **map != Val::Null) {
            merged.extend(map.entries()?.clone());
        }
        Val::map(merged)
    }),
    ("setintersection", 1..=MANY, |call| {
        let mut common = call[0].items()?.to_vec();
        for list in lists(call)? {
            let members: BTreeSet<_> = list.iter().map(Val::to_json).collect();
            common.retain(|item| members.contains(&item.to_json()));
            common = Val::set(common)?.items()?.to_vec();
        }
        Val::set(common)
    }),
    ("setproduct", 2..=MANY, setproduct),
    ("setunion", 1..=MANY, |call| Val::set(unified(&lists(call)?.concat())?)),
    ("slice", 3..=3, |call| {
        let (items, start, end) = (call[0].items()?, call[1].count()?, call[2].count()?);
        let missing = || format!("a list of {} has no elements from {start} to {end}", items.len());
        Val::list(items.get(start..end).ok_or_else(missing)?.to_vec())
    }),
    ("sort", 1..=1, |call| {
        let mut texts = call[0].items()?.iter().map(Val::text).collect::<EvalResult<Vec<_>>>()?;
        texts.sort();
        Val::list(texts.into_iter().map(Val::Text))
    }),
    ("values", 1..=1, |call| Val::list(call[0].entries()?.values().cloned())),
    ("zipmap", 2..=2, |call| {
        let (keys, values) = (call[0].items()?, call[1].items()?);
        if keys.len() != values.len() {
            return Err(format!("there are {} keys for {} values", keys.len(), values.len()).into());
        }
        Val::map(
            keys.iter()
                .zip(values)
                .map(|(key, v)| Ok((key.text()?, v.clone())))
                .collect::<EvalResult<_>>()?,
        )
    }),
];

fn lists<'a>(call: &Call<'a>) -> EvalResult<Vec<&'a [Val]>> {
    call.arguments.iter().map(Val::items).collect()
}

/// Where elements must have one type, a string among them makes strings of the numbers and bools.
fn unified(items: &[Val]) -> EvalResult<Vec<Val>> {
    let has_text = items.iter().any(|item| matches!(item, Val::Text(_)));
    let convert = |item: &Val| match item {
        Val::Number(_) | Val::Bool(_) if has_text => item.text().map(Val::Text),
        _ => Ok(item.clone()),
    };
    items.iter().map(convert).collect()
}

fn flatten(items: &[Val], flat: &mut Vec<Val>) {
    for item in items {
        match item {
            Val::List(inner) | Val::Set(inner) => flatten(inner, flat),
            other => flat.push(other.clone()),
        }
    }
}

fn setproduct(call: &Call) -> EvalResult<Val> {
    let lists = lists(call)?;
    let rows = lists.iter().map(|list| list.len()).fold(1, usize::saturating_mul);
    budget::admit(rows.saturating_mul(lists.len() * budget::NODE))?;
    let product = Val::try_list((0..rows).map(|row| {
        let mut stride = rows;
        Val::list(lists.iter().map(|list| {
            stride /= list.len();
            list[row / stride % list.len()].clone()
        }))
    }))?;
    if call.arguments.iter().any(|list| matches!(list, Val::Set(_))) {
        return Val::set(product.items()?.to_vec());
    }
    Ok(product)
}
