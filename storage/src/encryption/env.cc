// RocksDB's C API has no encryption. This hands its EncryptedEnv a cipher that is written in Rust.

#include <cstdint>
#include <memory>
#include <string>

#include "rocksdb/env_encryption.h"

// As in env.rs.
struct Cipher {
  void* key;
  size_t header_bytes;
  void (*write_header)(const void* key, char* header);
  void* (*open_file)(const void* key, const char* header, size_t length);
  void (*apply)(const void* file_key, uint64_t offset, char* data, size_t length);
  void (*close_file)(void* file_key);
  void (*release)(void* key);
};

// As in RocksDB's db/c.cc, whose rocksdb_env_destroy frees it.
struct rocksdb_env_t {
  rocksdb::Env* rep;
  bool is_default;
};

namespace {

using rocksdb::Status;

class Stream final : public rocksdb::BlockAccessCipherStream {
 public:
  Stream(const Cipher& cipher, void* file_key) : cipher_(cipher), file_key_(file_key) {}
  ~Stream() override { cipher_.close_file(file_key_); }

  size_t BlockSize() override { return 1; }

  // RocksDB's offsets count the header.
  Status Encrypt(uint64_t offset, char* data, size_t length) override {
    cipher_.apply(file_key_, offset, data, length);
    return Status::OK();
  }
  Status Decrypt(uint64_t offset, char* data, size_t length) override {
    return Encrypt(offset, data, length);
  }

 protected:
  void AllocateScratch(std::string&) override {}
  Status EncryptBlock(uint64_t index, char* data, char*) override { return Encrypt(index, data, 1); }
  Status DecryptBlock(uint64_t index, char* data, char*) override { return Encrypt(index, data, 1); }

 private:
  const Cipher cipher_;
  void* const file_key_;
};

class Provider final : public rocksdb::EncryptionProvider {
 public:
  explicit Provider(const Cipher& cipher) : cipher_(cipher) {}
  ~Provider() override { cipher_.release(cipher_.key); }

  const char* Name() const override { return "Threescore"; }
  size_t GetPrefixLength() const override { return cipher_.header_bytes; }

  Status CreateNewPrefix(const std::string&, char* prefix, size_t) const override {
    cipher_.write_header(cipher_.key, prefix);
    return Status::OK();
  }

  Status AddCipher(const std::string&, const char*, size_t, bool) override {
    return Status::NotSupported();
  }

  Status CreateCipherStream(const std::string& name, const rocksdb::EnvOptions&,
                            rocksdb::Slice& prefix,
                            std::unique_ptr<rocksdb::BlockAccessCipherStream>* result) override {
    void* file_key = cipher_.open_file(cipher_.key, prefix.data(), prefix.size());
    if (file_key == nullptr) {
      return Status::Corruption(name, "is not encrypted with this database's key");
    }
    *result = std::make_unique<Stream>(cipher_, file_key);
    return Status::OK();
  }

 private:
  const Cipher cipher_;
};

}  // namespace

extern "C" rocksdb_env_t* threescore_encrypted_env(const Cipher* cipher) {
  auto provider = std::make_shared<Provider>(*cipher);
  return new rocksdb_env_t{rocksdb::NewEncryptedEnv(rocksdb::Env::Default(), provider), false};
}
