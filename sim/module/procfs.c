#include "procfs.h"

#include <linux/seq_file.h>

static struct proc_dir_entry *top, *gpus;

static int show_text(struct seq_file* file, void* position) {
  seq_puts(file, file->private);
  return 0;
}

static bool add_text(struct proc_dir_entry* folder, const char* name, const char* text) {
  return folder && proc_create_single_data(name, 0444, folder, show_text, (void*)text);
}

static int show_information(struct seq_file* file, void* position) {
  const struct gpu* gpu = file->private;

  seq_printf(file, "Model: \t\t %s\nIRQ:   \t\t %u\nGPU UUID: \t %s\n", gpu->identity.model, gpu->device->irq,
             gpu->identity.uuid);
  seq_puts(file,
           "Video BIOS: \t 96.00.74.00.01\nBus Type: \t PCIe\nDMA Size: \t 47 bits\nDMA Mask: \t 0x7fffffffffff\n");
  seq_printf(file, "Bus Location: \t %s\nDevice Minor: \t %u\nGPU Excluded:\t No\n", pci_name(gpu->device),
             gpu->identity.minor);
  return 0;
}

int procfs_add_gpu(struct gpu* gpu) {
  gpu->folder = proc_mkdir(pci_name(gpu->device), gpus);
  if (gpu->folder && proc_create_single_data("information", 0444, gpu->folder, show_information, gpu)) return 0;
  proc_remove(gpu->folder);
  return -ENOMEM;
}

int procfs_start(void) {
  struct proc_dir_entry *capabilities, *mig;

  top = proc_mkdir("driver/nvidia", NULL);
  if (!top) return -ENOMEM;
  gpus = proc_mkdir("gpus", top);
  capabilities = proc_mkdir("capabilities", top);
  mig = capabilities ? proc_mkdir("mig", capabilities) : NULL;
  if (gpus &&
      add_text(top, "version",
               "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  " DRIVER_VERSION
               "  Release Build  (davit-sim)\nGCC version:  gcc version " __VERSION__ "\n") &&
      add_text(top, "params", "ModifyDeviceFiles: 1\nDeviceFileUID: 0\nDeviceFileGID: 0\nDeviceFileMode: 438\n") &&
      add_text(mig, "config", "DeviceFileMinor: 1\nDeviceFileMode: 256\nDeviceFileModify: 1\n") &&
      add_text(mig, "monitor", "DeviceFileMinor: 2\nDeviceFileMode: 292\nDeviceFileModify: 1\n")) {
    return 0;
  }
  procfs_stop();
  return -ENOMEM;
}

void procfs_stop(void) { proc_remove(top); }
