#include "controller/certificate.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "k8s/base64.h"

namespace davit {
namespace {

constexpr long kYear = 365L * 86400;

using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;
using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;
using PrivateKey = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;

Bio bio_of(const std::string& text) { return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free}; }

std::string written_by(const std::function<int(BIO*)>& write) {
  const Bio out(BIO_new(BIO_s_mem()), BIO_free);
  char* data = nullptr;
  if (!out || write(out.get()) != 1)
    throw Error("OpenSSL cannot make a certificate", "check this machine's free memory");
  const auto size = BIO_get_mem_data(out.get(), static_cast<void*>(&data));
  return {data, static_cast<size_t>(size)};
}

bool serves(const KeyPair& pair, const std::string& host) {
  const Certificate certificate(PEM_read_bio_X509(bio_of(pair.certificate).get(), nullptr, nullptr, nullptr),
                                X509_free);
  const PrivateKey key(PEM_read_bio_PrivateKey(
                           bio_of(pair.key).get(), nullptr, [](char*, int, int, void*) { return 0; }, nullptr),
                       EVP_PKEY_free);
  auto next_year = std::time(nullptr) + kYear;
  return certificate && key && X509_check_private_key(certificate.get(), key.get()) == 1 &&
         X509_check_host(certificate.get(), host.c_str(), 0, 0, nullptr) == 1 &&
         X509_cmp_time(X509_get0_notAfter(certificate.get()), &next_year) > 0;
}

}  // namespace

KeyPair make_key_pair(const std::string& host) {
  const PrivateKey key(EVP_EC_gen("P-256"), EVP_PKEY_free);
  const Certificate owner(X509_new(), X509_free);
  const auto sign_and_write = [&, certificate = owner.get()](BIO* out) {
    if (!key || !certificate) return 0;
    X509_set_version(certificate, X509_VERSION_3);
    ASN1_INTEGER_set(X509_get_serialNumber(certificate), std::time(nullptr));
    X509_gmtime_adj(X509_getm_notBefore(certificate), -86400);  // the API server's clock may be behind
    X509_gmtime_adj(X509_getm_notAfter(certificate), 10 * kYear);
    auto* name = X509_get_subject_name(certificate);
    X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, reinterpret_cast<const unsigned char*>("davit-controller"), -1,
                               -1, 0);
    X509_set_issuer_name(certificate, name);
    X509_set_pubkey(certificate, key.get());
    const std::unique_ptr<X509_EXTENSION, decltype(&X509_EXTENSION_free)> names(
        X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, concat("DNS:", host).c_str()), X509_EXTENSION_free);
    const bool is_signed =
        names && X509_add_ext(certificate, names.get(), -1) == 1 && X509_sign(certificate, key.get(), EVP_sha256()) > 0;
    return is_signed ? PEM_write_bio_X509(out, certificate) : 0;
  };
  return {written_by(sign_and_write), written_by([&](BIO* out) {
            return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
          })};
}

KeyPair shared_key_pair(ApiClient& api, const std::string& secret_path, const std::string& host) {
  const auto secret = api.call("GET", secret_path);
  KeyPair pair{from_base64(string_at(secret, {"data", "tls.crt"})),
               from_base64(string_at(secret, {"data", "tls.key"}))};
  if (serves(pair, host)) return pair;
  pair = make_key_pair(host);
  // Of replicas that race, one wins, and the others read its pair when they try again.
  api.call("PATCH", secret_path,
           {{"metadata", {{"resourceVersion", at(secret, {"metadata", "resourceVersion"})}}},
            {"data", {{"tls.crt", to_base64(pair.certificate)}, {"tls.key", to_base64(pair.key)}}}});
  return pair;
}

}  // namespace davit
