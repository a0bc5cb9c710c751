//! What earlier releases put in the store must open whole. These files are never rewritten.

use bpfapp_api::Application;
use serde_json::Value;

/// Whether `now` has all that `stored` has. It may have gained fields.
fn keeps(now: &Value, stored: &Value) -> bool {
    match (now, stored) {
        (Value::Object(now), Value::Object(stored)) => {
            stored.iter().all(|(key, stored)| now.get(key).is_some_and(|now| keeps(now, stored)))
        }
        (Value::Array(now), Value::Array(stored)) => {
            now.len() == stored.len()
                && now.iter().zip(stored).all(|(now, stored)| keeps(now, stored))
        }
        _ => now == stored,
    }
}

#[test]
fn applications_of_format_1_open_whole() {
    for line in include_str!("stored/applications-1.jsonl").lines() {
        let application: Application = serde_json::from_str(line).unwrap();
        let now = serde_json::to_value(&application).unwrap();
        assert!(keeps(&now, &serde_json::from_str(line).unwrap()), "{}", application.name);
    }
}
