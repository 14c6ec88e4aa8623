// nvidia.ko for simulated cards: the real driver's device numbers and use counts. Like the real driver it makes no
// device node, and leaves that to user space.

#include "driver.h"

#include <linux/delay.h>
#include <linux/fs.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "procfs.h"

#define NVIDIA_MAJOR 195
#define CONTROL_MINOR 255

const char nvidia_driver_version[] = DRIVER_VERSION;
EXPORT_SYMBOL(nvidia_driver_version);

static DECLARE_BITMAP(bound_minors, GPU_MINORS);
static int caps_major;

static unsigned probe_ms;
module_param(probe_ms, uint, 0644);
MODULE_PARM_DESC(probe_ms, "how long the driver takes over each card");

static int print_xid(const char* text, const struct kernel_param* parameter) {
  printk(KERN_WARNING "%s\n", text);
  return 0;
}

static const struct kernel_param_ops xid_ops = {.set = print_xid};
module_param_cb(xid, &xid_ops, NULL, 0200);
MODULE_PARM_DESC(xid, "a line for the driver to print in the kernel's log");

static int open_gpu(struct inode* node, struct file* file) {
  return test_bit(iminor(node), bound_minors) ? 0 : -ENODEV;
}

/// The simulated libraries learn the module's version this way, where the real ones use an ioctl.
static ssize_t read_version(struct file* file, char __user* buffer, size_t size, loff_t* position) {
  return simple_read_from_buffer(buffer, size, position, nvidia_driver_version, sizeof nvidia_driver_version);
}

// Each open file holds its owner, which is what makes rmmod fail.
static const struct file_operations gpu_files = {.owner = THIS_MODULE, .open = open_gpu};
static const struct file_operations control_files = {.owner = THIS_MODULE, .read = read_version};
static const struct file_operations caps_files = {.owner = THIS_MODULE};

static int probe_card(struct pci_dev* device, const struct pci_device_id* id) {
  struct gpu* gpu = kzalloc(sizeof *gpu, GFP_KERNEL);
  int error;

  if (!gpu) return -ENOMEM;
  msleep(probe_ms);
  gpu->device = device;
  for (size_t i = 0; i < sizeof gpu->identity; ++i)
    pci_read_config_byte(device, CARD_IDENTITY + i, (u8*)&gpu->identity + i);
  // A real card has other bytes there.
  error = strstarts(gpu->identity.uuid, "GPU-") && gpu->identity.minor < GPU_MINORS ? procfs_add_gpu(gpu) : -ENODEV;
  if (error) {
    kfree(gpu);
    return error;
  }
  pci_set_drvdata(device, gpu);
  set_bit(gpu->identity.minor, bound_minors);
  return 0;
}

static void remove_card(struct pci_dev* device) {
  struct gpu* gpu = pci_get_drvdata(device);

  clear_bit(gpu->identity.minor, bound_minors);
  proc_remove(gpu->folder);
  kfree(gpu);
}

static const struct pci_device_id card_ids[] = {
    {PCI_DEVICE(PCI_VENDOR_ID_NVIDIA, PCI_ANY_ID), .class = PCI_BASE_CLASS_DISPLAY << 16, .class_mask = 0xff0000}, {}};
MODULE_DEVICE_TABLE(pci, card_ids);

static struct pci_driver driver = {.name = "nvidia", .id_table = card_ids, .probe = probe_card, .remove = remove_card};

static void unregister_devices(void) {
  if (caps_major > 0) unregister_chrdev(caps_major, "nvidia-caps");
  __unregister_chrdev(NVIDIA_MAJOR, CONTROL_MINOR, 1, "nvidiactl");
  __unregister_chrdev(NVIDIA_MAJOR, 0, GPU_MINORS, "nvidia");
}

static int register_devices(void) {
  int error = __register_chrdev(NVIDIA_MAJOR, 0, GPU_MINORS, "nvidia", &gpu_files);

  if (!error) error = __register_chrdev(NVIDIA_MAJOR, CONTROL_MINOR, 1, "nvidiactl", &control_files);
  if (!error) caps_major = register_chrdev(0, "nvidia-caps", &caps_files);
  if (!error && caps_major < 0) error = caps_major;
  if (error) unregister_devices();
  return error;
}

/// In the real driver's order: /proc/driver/nvidia is there before any GPU is, and the device numbers come last.
static int __init start(void) {
  int error = procfs_start();

  if (error) return error;
  error = pci_register_driver(&driver);
  if (!error) {
    error = bitmap_empty(bound_minors, GPU_MINORS) ? -ENODEV : register_devices();
    if (error == -ENODEV) printk(KERN_WARNING "NVRM: No NVIDIA GPU found.\n");
    if (error) pci_unregister_driver(&driver);
  }
  if (error) procfs_stop();
  return error;
}
module_init(start);

static void __exit stop(void) {
  unregister_devices();
  pci_unregister_driver(&driver);
  procfs_stop();
}
module_exit(stop);

MODULE_DESCRIPTION("davit's stand-in for NVIDIA's driver");
MODULE_VERSION(DRIVER_VERSION);
MODULE_LICENSE("Apache-2.0");
