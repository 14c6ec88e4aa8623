// nvidia-uvm.ko for simulated cards: two minors on whichever major is free when it loads.

#include <linux/fs.h>
#include <linux/module.h>

#include "driver.h"

#define UVM_MINORS 2

static const struct file_operations files = {.owner = THIS_MODULE};
static int major;

static int __init start(void) {
  if (strcmp(nvidia_driver_version, DRIVER_VERSION) != 0) {
    printk(KERN_ERR "nvidia-uvm: version " DRIVER_VERSION " cannot work with nvidia %s\n", nvidia_driver_version);
    return -EINVAL;
  }
  major = __register_chrdev(0, 0, UVM_MINORS, "nvidia-uvm", &files);
  return major < 0 ? major : 0;
}
module_init(start);

static void __exit stop(void) { __unregister_chrdev(major, 0, UVM_MINORS, "nvidia-uvm"); }
module_exit(stop);

MODULE_DESCRIPTION("davit's stand-in for NVIDIA's unified memory driver");
MODULE_VERSION(DRIVER_VERSION);
MODULE_LICENSE("Apache-2.0");
