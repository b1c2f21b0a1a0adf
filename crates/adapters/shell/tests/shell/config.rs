use cheliped_shell::{Egress, SandboxConfig};
use serde_json::{from_value, json};

#[test]
fn the_key_network_has_three_meanings_and_each_survives_writing() {
    for (written, network, egress) in [
        (json!({}), true, Egress::Guarded),
        (json!({ "network": true }), true, Egress::Open),
        (json!({ "network": false }), false, Egress::Guarded),
    ] {
        let config: SandboxConfig = from_value(written).unwrap();
        assert_eq!((config.network, config.egress), (network, egress));
        assert_eq!(from_value::<SandboxConfig>(json!(config)).unwrap(), config);
    }
    assert_eq!(from_value::<SandboxConfig>(json!({})).unwrap(), SandboxConfig::default());
}

#[test]
fn a_block_that_nothing_would_enforce_is_refused() {
    for (key, value) in [("network", true), ("enabled", false)] {
        let written = json!({ key: value, "ssrfPolicy": { "blockedHostnames": ["a.example"] } });
        let error = from_value::<SandboxConfig>(written).unwrap_err().to_string();
        assert!(error.contains("blockedHostnames"), "{error}");
    }
}
