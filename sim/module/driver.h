#pragma once

/// The version of the loaded nvidia.ko. A module that uses this symbol depends on that one, and holds it.
extern const char nvidia_driver_version[];
