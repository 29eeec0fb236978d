//! Loads libibverbs at run time, so that one binary runs with or without RDMA.

use std::error::Error as _;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use super::bindings::*;

const FILE_NAME: &str = "libibverbs.so.1";

type QueryGidTable =
    unsafe extern "C" fn(*mut ibv_context, *mut ibv_gid_entry, usize, u32, usize) -> isize;

type RegisterAt = unsafe extern "C" fn(*mut ibv_pd, *mut c_void, usize, u64, u32) -> *mut ibv_mr;

macro_rules! library {
    ($(fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        /// The functions of libibverbs. Posting, polling and arming are not among them: those
        /// are inline in the header and go through each context's own table.
        #[derive(Clone)]
        pub(crate) struct Library {
            $(pub(super) $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            /// Absent before rdma-core 32.
            pub(super) query_gid_table: Option<QueryGidTable>,
            /// Absent before rdma-core 28.
            pub(super) reg_mr_iova2: Option<RegisterAt>,
            pub(super) is_fork_safe: bool,
        }

        fn open() -> Result<Library, libloading::Error> {
            // SAFETY: libibverbs' initialisers have no preconditions, each signature below is
            // that of <infiniband/verbs.h>, and the library is never unloaded.
            unsafe {
                let file = Box::leak(Box::new(libloading::Library::new(FILE_NAME)?));
                Ok(Library {
                    $($name: *file.get(stringify!($name))?,)*
                    query_gid_table: file.get("_ibv_query_gid_table").ok().map(|symbol| *symbol),
                    reg_mr_iova2: file.get("ibv_reg_mr_iova2").ok().map(|symbol| *symbol),
                    is_fork_safe: make_fork_safe(file),
                })
            }
        }
    };
}

/// Before Linux 5.12, a fork can move registered pages from under the card, unless libibverbs
/// hides them from the child. It can begin to do so only before its first registration.
fn make_fork_safe(file: &libloading::Library) -> bool {
    let call = |name: &str| {
        // SAFETY: both functions below take nothing, and return an int.
        unsafe { file.get::<unsafe extern "C" fn() -> c_int>(name).ok().map(|verb| verb()) }
    };
    const DISABLED: c_int = 0;
    call("ibv_is_fork_initialized").is_some_and(|status| status != DISABLED)
        || call("ibv_fork_init") == Some(0)
}

library! {
    fn ibv_get_device_list(*mut c_int) -> *mut *mut ibv_device;
    fn ibv_free_device_list(*mut *mut ibv_device);
    fn ibv_open_device(*mut ibv_device) -> *mut ibv_context;
    fn ibv_close_device(*mut ibv_context) -> c_int;
    fn ibv_query_device(*mut ibv_context, *mut ibv_device_attr) -> c_int;
    fn ibv_query_port(*mut ibv_context, u8, *mut ibv_port_attr) -> c_int;
    fn ibv_query_gid(*mut ibv_context, u8, c_int, *mut ibv_gid) -> c_int;
    fn ibv_get_async_event(*mut ibv_context, *mut ibv_async_event) -> c_int;
    fn ibv_ack_async_event(*mut ibv_async_event);
    fn ibv_alloc_pd(*mut ibv_context) -> *mut ibv_pd;
    fn ibv_dealloc_pd(*mut ibv_pd) -> c_int;
    fn ibv_reg_mr(*mut ibv_pd, *mut c_void, usize, c_int) -> *mut ibv_mr;
    fn ibv_dereg_mr(*mut ibv_mr) -> c_int;
    fn ibv_create_comp_channel(*mut ibv_context) -> *mut ibv_comp_channel;
    fn ibv_destroy_comp_channel(*mut ibv_comp_channel) -> c_int;
    fn ibv_create_cq(*mut ibv_context, c_int, *mut c_void, *mut ibv_comp_channel, c_int) -> *mut ibv_cq;
    fn ibv_destroy_cq(*mut ibv_cq) -> c_int;
    fn ibv_get_cq_event(*mut ibv_comp_channel, *mut *mut ibv_cq, *mut *mut c_void) -> c_int;
    fn ibv_ack_cq_events(*mut ibv_cq, u32);
    fn ibv_create_qp(*mut ibv_pd, *mut ibv_qp_init_attr) -> *mut ibv_qp;
    fn ibv_modify_qp(*mut ibv_qp, *mut ibv_qp_attr, c_int) -> c_int;
    fn ibv_destroy_qp(*mut ibv_qp) -> c_int;
}

impl Library {
    /// The loaded library, or the loader's reason. A failure is not remembered, so a library
    /// that is installed later is found.
    pub fn load() -> Result<&'static Self, String> {
        static LOADED: OnceLock<Library> = OnceLock::new();
        if let Some(library) = LOADED.get() {
            return Ok(library);
        }
        let library = open().map_err(|error| {
            error.source().map_or_else(|| error.to_string(), ToString::to_string)
        })?;
        Ok(LOADED.get_or_init(|| library))
    }
}
