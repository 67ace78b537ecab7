//! The real all-MiniLM-L6-v2 gives the vectors that ONNX Runtime and Hugging Face's tokenizer give.

use drover_embed::{Model, Side};

#[test]
#[ignore = "needs the folder of all-MiniLM-L6-v2 in DROVER_TEST_MINILM"]
fn minilm_agrees_with_its_reference() {
    let folder = std::env::var_os("DROVER_TEST_MINILM").expect("a folder from `drover models fetch`");
    let model = Model::open(folder.as_ref()).unwrap();
    let encode = model.encoder().unwrap();
    // Every 96th number. The last text is over the model's limit.
    for (text, expected) in [
        ("where are failed requests retried", [-0.00857, 0.05178, 0.08149, 0.0163]),
        ("def naïve_Backoff(n):\n\treturn 2 ** n  # 重试 🙂", [-0.00781, 0.04519, -0.12294, -0.02141]),
        (&"fn evict_oldest() {}\n".repeat(60), [-0.01549, 0.04034, -0.00769, 0.06961]),
    ] {
        let found: Vec<_> = encode(text, Side::Query).into_iter().step_by(96).collect();
        assert_eq!(found.len(), expected.len());
        assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 2e-5), "{text}: {found:?}");
    }
}
