#pragma once

// A simulated card as the driver finds it on the PCI bus.

#include <linux/pci.h>

/// Real silicon tells the driver such things through its registers. This card has only its configuration space.
struct card_identity {
  u32 minor;
  char uuid[48];
  char model[64];
};

/// Where the identity lies in the configuration space: right after the standard header.
#define CARD_IDENTITY PCI_STD_HEADER_SIZEOF

/// The minors above are nvidia-modeset's and nvidiactl's.
#define GPU_MINORS 254
