//! What OpenMP, Fortran, GLib and Qt keep for the life of the process. As in [`super::runtime`], the tables name
//! exported functions, and a `*` at the end stands for any ending.

use crate::symbols::listed;
use std::path::Path;

const OPENMP: &[&str] = &["libgomp", "libgomp-*", "libomp", "libomp-*", "libiomp5"];

/// The functions of OpenMP whose results the caller must free. It keeps all other blocks for its threads.
#[rustfmt::skip]
const OPENMP_RESULTS: &[&str] = &[
    "omp_alloc*", "omp_aligned_*", "omp_calloc*", "omp_realloc*", "omp_init_*", "omp_target_alloc*", "GOMP_alloc",
    "acc_malloc", "kmp_malloc", "kmp_calloc", "kmp_realloc", "kmp_aligned_malloc", "kmpc_malloc", "kmpc_calloc",
    "kmpc_realloc", "kmpc_aligned_malloc", "__kmpc_alloc", "__kmpc_aligned_alloc", "__kmpc_calloc", "__kmpc_realloc",
];

const GLIB_CORE: &[&str] = &["libglib", "libgobject"];

/// The other libraries, and those that they work through.
#[rustfmt::skip]
const OTHERS: &[&str] = &[
    "libgfortran*", "libquadmath*", "libgio", "libgmodule", "libgthread", "libffi", "libQt5*", "libQt6*", "libicu*",
    "libpcre2*", "libdbus", "libfontconfig", "libfreetype", "libexpat", "libharfbuzz", "libxcb*", "libX11*", "libxkb*",
];

/// Functions whose blocks, and those of all that they call, are permanent.
#[rustfmt::skip]
const PERMANENT: &[&str] = &[
    // Fortran's units, formats and random numbers.
    "_gfortran_st_*", "_gfortran_transfer_*", "_gfortran_random_*", "_gfortran_arandom_*", "_gfortran_set_*",
    // GLib's types, classes, properties and signals.
    "g_type_register_*", "g_type_class_ref", "g_type_class_get", "g_type_add_*", "g_type_interface_add_*",
    "g_type_default_interface_*", "g_type_set_qdata", "g_boxed_type_register_static", "g_enum_register_static",
    "g_flags_register_static", "g_param_spec_*", "g_object_class_*", "g_object_interface_install_property",
    "g_signal_new*", "g_signal_override_class_*", "g_signal_set_va_marshaller", "g_value_register_transform_func",
    "g_variant_type_info_get",
    // Its interned strings, and what it looks up once.
    "g_quark_from_*", "g_intern_*", "g_set_prgname", "g_set_application_name", "g_get_charset", "g_get_console_charset",
    "g_get_filename_charsets", "g_get_language_names*", "g_get_home_dir", "g_get_tmp_dir", "g_get_host_name",
    "g_get_real_name", "g_get_user_*", "g_get_system_*", "g_strerror", "g_strsignal", "g_random_*",
    "g_time_zone_new_local", "g_time_zone_new_utc", "g_log_set_*", "g_test_init",
    // Its thread data, its static locks and its defaults.
    "g_private_*", "g_thread_self", "g_once_*", "g_rec_mutex_lock", "g_rec_mutex_trylock", "g_rw_lock_reader_*",
    "g_rw_lock_writer_*", "g_main_context_default", "g_main_context_push_thread_default", "g_vfs_get_default",
    "g_vfs_get_local", "g_io_extension_point_*", "g_io_modules_*", "g_thread_pool_push", "g_slice_free*",
    // Qt's application, its threads' data, and its registries.
    "QCoreApplication::QCoreApplication", "QGuiApplication::QGuiApplication", "QApplication::QApplication",
    "QCoreApplicationPrivate::init", "QGuiApplicationPrivate::init", "QApplicationPrivate::init",
    "QEventDispatcherGlib::QEventDispatcherGlib", "QThread::QThread", "QThreadData::current", "QThreadStorageData::*",
    "QThreadPool::globalInstance", "QTextCodec::codecFor*", "QMetaType::register*", "QFactoryLoader::*",
    "QLoggingCategory::*", "QFontDatabase::*", "QLibrary::load", "QGuiApplication::font", "QPlatformIntegration::*",
    // The tables of ICU and Fontconfig, which Qt loads.
    "ucnv_getStandardName*", "ucnv_getDefaultName*", "ucnv_getAlias*", "ucnv_countAvailable*", "uloc_getDefault*",
    "FcInit*", "FcConfigGetCurrent", "FcConfigSubstitute*", "FcDefaultSubstitute", "FcGetDefaultLangs",
];

/// The endings of GLib's functions that register a type or an error domain.
const PERMANENT_ENDINGS: &[&str] = &["_get_type", "_get_type_once", "_error_quark"];

/// Functions that grow tables which outlive what is put in them.
#[rustfmt::skip]
const GROW_TABLES: &[&str] = &[
    "g_signal_connect_*", "g_source_attach", "g_main_loop_run", "g_main_context_iteration", "g_main_context_pending",
    "g_main_context_prepare", "g_main_context_check", "g_main_context_dispatch", "QCoreApplication::postEvent",
    "QEventLoop::exec",
];

/// The code of Qt's containers. An empty name is that of a stripped function.
const QT_CONTAINERS: &[&str] = &["", "QArrayData*", "QTypedArrayData::*", "QVector::*", "QList::*", "QListData::*"];

/// What a frame in one of these libraries does with its blocks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LibraryRole {
    Permanent,
    /// It keeps what it allocates itself.
    OpenMp,
    /// A function in [`OPENMP_RESULTS`].
    OpenMpResult,
    /// A function in [`GROW_TABLES`].
    GrowsTables,
    /// `g_slice_alloc`. Before GLib 2.76 it cuts its results from pages that it keeps.
    Slices,
    /// `g_malloc`, to which `g_slice_alloc` passes what it does not cut from a page.
    GlibMalloc,
    /// A function that takes its result straight from `g_malloc`, and sets up shared state by way of others.
    SetsUpState,
    /// Other code of GLib or Qt that makes no object of its own.
    Helper,
    Other,
}

impl LibraryRole {
    /// The role of the function with this shortened name, or `None` if it is in no such library.
    pub fn of(name: &str, library: &str, module: &Path) -> Option<Self> {
        if listed(OPENMP, library) {
            return Some(if listed(OPENMP_RESULTS, name) { Self::OpenMpResult } else { Self::OpenMp });
        }
        let is_glib = listed(GLIB_CORE, library);
        let is_qt_plugin = module.ancestors().any(|it| it.ends_with("qt5/plugins") || it.ends_with("qt6/plugins"));
        if !(is_glib || is_qt_plugin || listed(OTHERS, library)) {
            return None;
        }
        let registers = name.starts_with("g_") && PERMANENT_ENDINGS.iter().any(|ending| name.ends_with(ending));
        Some(match name {
            _ if registers || listed(PERMANENT, name) => Self::Permanent,
            _ if listed(GROW_TABLES, name) => Self::GrowsTables,
            "g_slice_alloc" => Self::Slices,
            "g_thread_pool_new_full" => Self::SetsUpState,
            "g_malloc" => Self::GlibMalloc,
            _ if is_glib && !name.contains("_new") && !name.starts_with("g_str") => Self::Helper,
            _ if matches!(library, "libQt5Core" | "libQt6Core") && listed(QT_CONTAINERS, name) => Self::Helper,
            _ => Self::Other,
        })
    }
}
