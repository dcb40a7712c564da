//! The profile loader. A profile that loads must also run.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(profile) = intaked_engine::Profile::from_text("profile", text) {
        intaked_fuzz::report(&profile, include_bytes!("../../fixtures/cleansing/orders.csv"), 64);
    }
});
