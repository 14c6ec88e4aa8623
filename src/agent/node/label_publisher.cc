#include "agent/node/label_publisher.h"

#include "agent/node/node_patch.h"
#include "agent/sharing/cap_capacity.h"
#include "k8s/cap_names.h"

namespace davit {

Requeue LabelPublisher::reconcile(const Context& context) {
  const auto& plan = sharing_.plan();
  if (!plan) return {};
  if (!published_for_) agent_.cluster.leave_annotation(kChargeAnnotation);
  const auto charge =
      parse_number<uint32_t>(string_at(context.view.node, {"metadata", "annotations", kChargeAnnotation})).value_or(0);
  const auto capacity =
      plan->host ? fractional_.capacity(*plan->host, plan->plugin_config, plan->restrictions, charge) : Labels();
  if (published_for_ == std::tuple(plan->revision, mig_.state(), capacity)) return {};
  if (const auto& host = plan->host) {
    const auto& config = plan->config;
    auto labels = make_labels(*host, read_machine(*host, config.machine_type_file, context.settings), config);
    if (!mig_.state().empty()) labels[kMigStateLabel] = mig_.state();
    labels.merge(cap_labels(offered_devices(*host, plan->plugin_config)));
    publish(std::move(labels), config, capacity);
  } else if (agent_.status.state == kNoGpu) {
    // In any other state the driver may merely be late, and the labels from before a reboot hold.
    publish({}, {}, {});
  }
  published_for_ = {plan->revision, mig_.state(), capacity};
  return {};
}

void LabelPublisher::withdraw() {
  published_for_.reset();
  agent_.cluster.annotate(kChargeAnnotation, nullptr);
  publish({}, {}, {});
}

void LabelPublisher::publish(Labels labels, const Config& config, const Labels& capacity) {
  if (std::exchange(labels_, labels) != labels) changed_at_ = std::time(nullptr);
  const bool taint = config.taint && !labels.empty();
  if (!labels.empty() && !config.no_timestamp) labels[kTimestampLabel] = concat(changed_at_);
  agent_.cluster.publish(config.node_labels ? labels : Labels(), taint, capacity);
  agent_.problems.attempt("NoFeatureFile", [&] {
    write_feature_file(config.feature_file, labels, under(agent_.state_dir, "feature-file"));
  });
}

}  // namespace davit
