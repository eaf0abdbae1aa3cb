//! Making a chat template pay fuel for the values that it walks.
//!
//! The engine compares, hashes and prints a value by recursion, and charges for its first level at most. One that holds
//! itself, or one list twice at each level, is small to hold and endless to walk.

use minijinja::machinery::{Instruction, Instructions};
use minijinja::value::ValueKind;
use minijinja::{Environment, Error, ErrorKind, State, Value};

const MAX_DEPTH: usize = 32;

/// The filters that charge for a list of operands: for all that is in them, or for their lengths.
const WHOLE: &str = "$whole";
const LENGTHS: &str = "$lengths";

/// No operand may be a text of more than `longest` bytes, since fuel alone lets one double until it fills the memory.
pub fn add_filters(environment: &mut Environment<'_>, longest: usize) {
    environment.add_filter(WHOLE, move |state: &State, operands: &Value| {
        pass_on(operands, longest, |operand| match operand.as_str() {
            Some(text) => state.consume_fuel(text.len() as u64 / 64),
            None => charge(state, operand, 0),
        })
    });
    environment.add_filter(LENGTHS, move |state: &State, operands: &Value| {
        pass_on(operands, longest, |operand| match operand.as_str() {
            Some(_) => Ok(()),
            None => state.consume_fuel(operand.len().unwrap_or(0) as u64),
        })
    });
}

/// Gives them back last first, since unpacking leaves the first on top of the stack.
fn pass_on(operands: &Value, longest: usize, pay: impl Fn(&Value) -> Result<(), Error>) -> Result<Value, Error> {
    let mut operands: Vec<Value> = operands.try_iter()?.collect();
    if operands.iter().filter_map(Value::as_str).any(|text| text.len() > longest) {
        return Err(Error::new(ErrorKind::OutOfFuel, "a text is too long"));
    }
    operands.iter().try_for_each(pay)?;
    operands.reverse();
    Ok(Value::from(operands))
}

/// Replaces each instruction that walks its operands with a jump past the end, where they are paid for and it is run.
pub fn insert_charges(code: &mut Instructions<'_>) {
    let end = code.add(Instruction::Jump(u32::MAX));
    for at in 0..end {
        let Some(original) = code.get(at).cloned() else { continue };
        let Some((filter, count)) = walked(&original) else { continue };
        let line = code.get_line(at).unwrap_or(0) as u16;
        let detour = code.add_with_line(Instruction::BuildList(Some(count)), line);
        // The last number keeps the filter out of the engine's cache, whose places are given out already.
        code.add(Instruction::ApplyFilter(filter, Some(1), u8::MAX));
        code.add(Instruction::UnpackList(count));
        code.add(original);
        code.add(Instruction::Jump(at + 1));
        if let Some(place) = code.get_mut(at) {
            *place = Instruction::Jump(detour);
        }
    }
}

/// The filter that charges for an instruction, and for how many values from the top of the stack. What templates do to
/// all the messages, once for each of them, has to stay cheap.
fn walked(instruction: &Instruction<'_>) -> Option<(&'static str, usize)> {
    use Instruction::*;
    let count = match *instruction {
        Add => return Some((LENGTHS, 2)),
        Emit | GetItem => 1,
        Eq | Ne | Gt | Gte | Lt | Lte | In | CompareAndPreserve(_) | StringConcat => 2,
        ApplyFilter("length" | "count" | "default" | "first" | "last", ..) | PerformTest(_, Some(1), _) => 0,
        CallMethod("get", Some(count)) => usize::from(count) - 1,
        ApplyFilter(_, Some(count), _) | PerformTest(_, Some(count), _) | CallMethod(_, Some(count)) => count.into(),
        // Dropping a value recurses too, so its depth is checked as it is built.
        BuildList(Some(count)) | BuildTuple(Some(count)) | UnpackLists(count) => count,
        BuildMap(pairs) | BuildKwargs(pairs) => 2 * pairs,
        _ => 0,
    };
    (count > 0).then_some((WHOLE, count))
}

/// Pays ahead for writing out a list or a map, at `padding` more bytes an item.
pub fn charge(state: &State, value: &Value, padding: usize) -> Result<(), Error> {
    charge_below(state, value, padding, MAX_DEPTH)
}

fn charge_below(state: &State, value: &Value, padding: usize, room: usize) -> Result<(), Error> {
    if !matches!(value.kind(), ValueKind::Seq | ValueKind::Map | ValueKind::Iterable) {
        return Ok(());
    }
    let room = room.checked_sub(1).ok_or_else(|| Error::new(ErrorKind::OutOfFuel, "a value is nested too deeply"))?;
    for item in value.try_iter()? {
        let entry = if value.kind() == ValueKind::Map { value.get_item(&item).ok() } else { None };
        for each in [item].into_iter().chain(entry) {
            state.consume_fuel((8 + (each.as_str().map_or(0, str::len) + padding) / 8) as u64)?;
            charge_below(state, &each, padding, room)?;
        }
    }
    Ok(())
}
