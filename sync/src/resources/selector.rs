//! Label selectors.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub type Labels = BTreeMap<String, String>;

/// All of its terms must hold, so `{}` selects everything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Selector {
    match_labels: Labels,
    match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        let holds = |Requirement { key, operator, values }: &Requirement| {
            let is_listed = labels.get(key).map(|value| values.contains(value));
            match operator {
                Operator::In => is_listed == Some(true),
                Operator::NotIn => is_listed != Some(true),
                Operator::Exists => is_listed.is_some(),
                Operator::DoesNotExist => is_listed.is_none(),
            }
        };
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(holds)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn each_operator_meets_a_listed_an_unlisted_and_a_missing_label() {
        for (operator, expected) in [
            ("In", [true, false, false]),
            ("NotIn", [false, true, true]),
            ("Exists", [true, true, false]),
            ("DoesNotExist", [false, false, true]),
        ] {
            let term = json!({ "key": "zone", "operator": operator, "values": ["a"] });
            let selector: Selector = from_value(json!({ "matchExpressions": [term] })).unwrap();
            let labels = [json!({ "zone": "a" }), json!({ "zone": "b" }), json!({})];
            assert_eq!(labels.map(|it| selector.matches(&from_value(it).unwrap())), expected);
        }
    }
}
