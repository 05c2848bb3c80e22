//! Links the recorder, hooks and all, into `libtrack.so`.

extern crate track_preload;
