<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">
<!-- Made up for the tests, with the elements of driver 535: a T4 in a guest, at work on half of its lanes. -->
<nvidia_smi_log>
  <driver_version>535.183.01</driver_version>
  <cuda_version>12.2</cuda_version>
  <attached_gpus>1</attached_gpus>
  <gpu id="0000A3F1:00:1E.0">
    <product_name>Tesla T4</product_name>
    <product_brand>NVIDIA</product_brand>
    <product_architecture>Turing</product_architecture>
    <persistence_mode>Disabled</persistence_mode>
    <mig_mode><current_mig>N/A</current_mig><pending_mig>N/A</pending_mig></mig_mode>
    <mig_devices>None</mig_devices>
    <driver_model><current_dm>N/A</current_dm></driver_model>
    <uuid>GPU-7a1c55e0-3b92-4d6f-8e21-90c4f7d2b6a3</uuid>
    <minor_number>2</minor_number>
    <gpu_virtualization_mode><virtualization_mode>Pass-Through</virtualization_mode></gpu_virtualization_mode>
    <gpu_reset_status>
      <reset_required>No</reset_required>
      <drain_and_reset_recommended>N/A</drain_and_reset_recommended>
    </gpu_reset_status>
    <pci>
      <pci_device_id>1EB810DE</pci_device_id>
      <pci_gpu_link_info>
        <pcie_gen><max_link_gen>3</max_link_gen></pcie_gen>
        <link_widths><max_link_width>16x</max_link_width><current_link_width>8x</current_link_width></link_widths>
      </pci_gpu_link_info>
      <replay_counter>7</replay_counter>
    </pci>
    <fan_speed>N/A</fan_speed>
    <performance_state>P0</performance_state>
    <clocks_throttle_reasons>
      <clocks_throttle_reason_sw_power_cap>Active</clocks_throttle_reason_sw_power_cap>
      <clocks_throttle_reason_hw_thermal_slowdown>Not Active</clocks_throttle_reason_hw_thermal_slowdown>
    </clocks_throttle_reasons>
    <fb_memory_usage>
      <total>15360 MiB</total>
      <reserved>431 MiB</reserved>
      <used>9120 MiB</used>
      <free>5810 MiB</free>
    </fb_memory_usage>
    <compute_mode>Default</compute_mode>
    <utilization>
      <gpu_util>87 %</gpu_util>
      <memory_util>52 %</memory_util>
      <encoder_util>3 %</encoder_util>
      <decoder_util>11 %</decoder_util>
    </utilization>
    <ecc_errors>
      <volatile>
        <sram_correctable>0</sram_correctable>
        <sram_uncorrectable>0</sram_uncorrectable>
        <dram_correctable>2</dram_correctable>
        <dram_uncorrectable>0</dram_uncorrectable>
      </volatile>
      <aggregate>
        <sram_correctable>4</sram_correctable>
        <dram_correctable>5</dram_correctable>
        <dram_uncorrectable>1</dram_uncorrectable>
      </aggregate>
    </ecc_errors>
    <retired_pages>
      <multiple_single_bit_retirement><retired_count>0</retired_count></multiple_single_bit_retirement>
      <double_bit_retirement><retired_count>1</retired_count></double_bit_retirement>
      <pending_retirement>No</pending_retirement>
    </retired_pages>
    <remapped_rows>N/A</remapped_rows>
    <temperature><gpu_temp>64 C</gpu_temp><memory_temp>N/A</memory_temp></temperature>
    <gpu_power_readings>
      <power_draw>68.25 W</power_draw>
      <current_power_limit>70.00 W</current_power_limit>
    </gpu_power_readings>
    <clocks><sm_clock>1245 MHz</sm_clock><mem_clock>5000 MHz</mem_clock><video_clock>1155 MHz</video_clock></clocks>
    <fabric><state>N/A</state><status>N/A</status></fabric>
    <processes>
      <process_info>
        <gpu_instance_id>N/A</gpu_instance_id>
        <pid>3999991</pid>
        <type>C</type>
        <process_name>python serve.py &amp; more</process_name>
        <used_memory>9116 MiB</used_memory>
      </process_info>
    </processes>
  </gpu>
</nvidia_smi_log>
