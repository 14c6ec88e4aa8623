#pragma once

// /proc/driver/nvidia, which every fresh mount of /proc shows.

#include <linux/proc_fs.h>

#include "card.h"

struct gpu {
  struct pci_dev* device;
  struct card_identity identity;
  struct proc_dir_entry* folder;
};

int procfs_start(void);
void procfs_stop(void);

/// Sets `gpu->folder`, which the caller removes with proc_remove().
int procfs_add_gpu(struct gpu* gpu);
