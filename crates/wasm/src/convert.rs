//! Values and errors across the boundary. Values cross as JSON, so they are the same as the command's.

use js_sys::{Function, JSON, Reflect};
use serde::Serialize;
use serde::de::DeserializeOwned;
use wasm_bindgen::JsValue;
use wasm_bindgen::closure::Closure;

/// An `Error` with a `code`.
pub fn coded(code: &str, message: &str) -> JsValue {
    let error = js_sys::Error::new(message);
    // Setting a property of a new error cannot fail.
    let _ = Reflect::set(&error, &"code".into(), &code.into());
    error.into()
}

pub fn error(error: impl Into<ocellus::Error>) -> JsValue {
    let error = error.into();
    coded(error.code(), &error.to_string())
}

pub fn to_js(value: &impl Serialize) -> Result<JsValue, JsValue> {
    JSON::parse(&serde_json::to_string(value).map_err(|error| coded("internal", &error.to_string()))?)
}

/// A failing progress display is no reason for the work to fail.
pub fn notify(observer: &Function, update: &impl Serialize) {
    let _ = to_js(update).and_then(|update| observer.call1(&JsValue::NULL, &update));
}

/// `undefined` counts as an empty object. `code` and `what` describe a value that does not fit.
pub fn from_js<T: DeserializeOwned>(value: &JsValue, code: &str, what: &str) -> Result<T, JsValue> {
    let invalid = |cause: &str| coded(code, &format!("{what}: {cause}"));
    // JSON would turn NaN into null, which reads as "not given".
    let spell_non_finite = Closure::<dyn Fn(JsValue, JsValue) -> JsValue>::new(|_key, value: JsValue| {
        value.as_f64().filter(|number| !number.is_finite()).map_or(value, |number| number.to_string().into())
    });
    let text = match JSON::stringify_with_replacer(value, spell_non_finite.as_ref()) {
        Ok(_) if value.is_undefined() => Some("{}".into()),
        text => text.ok().and_then(|text| text.as_string()),
    };
    let text = text.ok_or_else(|| invalid("it is not plain data"))?;
    let json: serde_json::Value = ocellus::parse_json(text.as_bytes()).map_err(|error| invalid(&error.to_string()))?;
    T::deserialize(json).map_err(|error| invalid(&error.to_string()))
}
