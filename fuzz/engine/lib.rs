//! Only the build script of its dependency matters.
