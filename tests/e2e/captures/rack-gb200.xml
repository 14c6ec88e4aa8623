<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v13.dtd">
<!-- Made up for the tests, with the elements of driver 595: an idle GB200 in a fabric across nodes. -->
<nvidia_smi_log>
  <driver_version>595.45.04</driver_version>
  <cuda_version>13.2</cuda_version>
  <attached_gpus>1</attached_gpus>
  <gpu id="00000008:01:00.0">
    <product_name>NVIDIA GB200</product_name>
    <product_brand>NVIDIA</product_brand>
    <product_architecture>Blackwell</product_architecture>
    <persistence_mode>Enabled</persistence_mode>
    <mig_mode><current_mig>Disabled</current_mig><pending_mig>Disabled</pending_mig></mig_mode>
    <mig_devices>None</mig_devices>
    <uuid>GPU-c40e9b17-62d8-4a35-b7f0-1e5a83c96d24</uuid>
    <minor_number>0</minor_number>
    <gpu_reset_status><reset_required>Requested functionality has been deprecated</reset_required></gpu_reset_status>
    <gpu_recovery_action>None</gpu_recovery_action>
    <pci>
      <pci_base_class>3</pci_base_class>
      <pci_sub_class>2</pci_sub_class>
      <pci_device_id>294110DE</pci_device_id>
    </pci>
    <performance_state>P0</performance_state>
    <clocks_event_reasons>
      <clocks_event_reason_gpu_idle>Active</clocks_event_reason_gpu_idle>
      <clocks_event_reason_hw_power_brake_slowdown>Not Active</clocks_event_reason_hw_power_brake_slowdown>
    </clocks_event_reasons>
    <fb_memory_usage>
      <total>189471 MiB</total>
      <reserved>750 MiB</reserved>
      <used>0 MiB</used>
      <free>188721 MiB</free>
    </fb_memory_usage>
    <utilization><gpu_util>0 %</gpu_util><memory_util>0 %</memory_util></utilization>
    <ecc_errors>
      <volatile>
        <sram_uncorrectable_parity>0</sram_uncorrectable_parity>
        <dram_correctable>0</dram_correctable>
      </volatile>
      <aggregate><sram_threshold_exceeded>No</sram_threshold_exceeded></aggregate>
      <channel_repair_pending>No</channel_repair_pending>
      <tpc_repair_pending>No</tpc_repair_pending>
      <unrepairable_memory>No</unrepairable_memory>
    </ecc_errors>
    <remapped_rows>
      <remapped_row_corr>3</remapped_row_corr>
      <remapped_row_unc>1</remapped_row_unc>
      <remapped_row_pending>No</remapped_row_pending>
      <remapped_row_failure>No</remapped_row_failure>
    </remapped_rows>
    <temperature><gpu_temp>29 C</gpu_temp><memory_temp>31 C</memory_temp></temperature>
    <gpu_power_readings>
      <average_power_draw>171.50 W</average_power_draw>
      <instant_power_draw>173.02 W</instant_power_draw>
      <current_power_limit>1200.00 W</current_power_limit>
    </gpu_power_readings>
    <clocks><sm_clock>120 MHz</sm_clock><mem_clock>3996 MHz</mem_clock></clocks>
    <fabric>
      <state>Completed</state>
      <status>Success</status>
      <cliqueId>32766</cliqueId>
      <clusterUuid>5e0b7c42-91af-4d08-a3c6-7f2d14e8b950</clusterUuid>
      <health>
        <summary>Healthy</summary>
        <bandwidth>Full</bandwidth>
        <route_unhealthy>False</route_unhealthy>
        <incorrect_configuration>None</incorrect_configuration>
      </health>
    </fabric>
    <processes></processes>
  </gpu>
</nvidia_smi_log>
