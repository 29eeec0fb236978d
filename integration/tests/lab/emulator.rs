//! What the other tests need of the guests themselves.

use verbline_integration::Lab;

lab_tests!(
    async fn no_guest_is_offered_the_instruction_that_qemu_gets_wrong(lab: Lab) {
        for guest in &lab.guests {
            let flags = guest.run("grep ^flags /proc/cpuinfo").await;
            assert!(flags.contains(" cx8 ") && !flags.contains(" cx16 "), "{flags}");
        }
    }
);
