// sonde.hpp: scope guards for sonde.h, which has the contracts. Each must end on the thread or
// fiber that made it. None throws or allocates.
#ifndef SONDE_HPP
#define SONDE_HPP

#include <string>

#include "sonde.h"

namespace sonde
{

namespace detail
{
struct Scoped {
    Scoped() = default;
    Scoped(const Scoped &) = delete;
    Scoped &operator=(const Scoped &) = delete;
};
} // namespace detail

// Records while it lives. Converts to false if it could not start; sonde_last_error() says why.
class Recording : detail::Scoped
{
  public:
    explicit Recording(const char *settings = "") noexcept
        : owned_(sonde_is_recording() == 0), started_(sonde_start(settings) == 0)
    {
    }
    // A recording that was running already, as under `sonde run`, goes on.
    ~Recording()
    {
        if (owned_ && started_)
            sonde_stop();
    }
    explicit operator bool() const noexcept
    {
        return started_;
    }

  private:
    bool owned_, started_;
};

// Adds a label while it lives.
class Label : detail::Scoped
{
  public:
    Label(const char *key, const char *value) noexcept
    {
        sonde_label_push(key, value);
    }
    Label(const char *key, const std::string &value) noexcept : Label(key, value.c_str())
    {
    }
    ~Label()
    {
        sonde_label_pop();
    }
};

// Puts the labels that sonde_labels_get() gave in force while it lives.
class Labels : detail::Scoped
{
  public:
    explicit Labels(sonde_labels labels) noexcept : previous_(sonde_labels_set(labels))
    {
    }
    ~Labels()
    {
        sonde_labels_set(previous_);
    }

  private:
    sonde_labels previous_;
};

// A named region of the trace.
class Region : detail::Scoped
{
  public:
    explicit Region(const char *name) noexcept
    {
        sonde_region_begin(name);
    }
    ~Region()
    {
        sonde_region_end();
    }
};

// Counts in the profile `name` while it lives; the name must outlive it. It may end on any
// thread.
class Resource : detail::Scoped
{
  public:
    explicit Resource(const char *name, int64_t amount = 1) noexcept : name_(name)
    {
        sonde_resource_add(name_, reinterpret_cast<uintptr_t>(this), amount);
    }
    ~Resource()
    {
        sonde_resource_remove(name_, reinterpret_cast<uintptr_t>(this));
    }

  private:
    const char *name_;
};

// Charges this thread's work to a parked fiber while it lives.
class FiberWork : detail::Scoped
{
  public:
    explicit FiberWork(const sonde_fiber *fiber) noexcept
    {
        sonde_fiber_work_begin(fiber);
    }
    ~FiberWork()
    {
        sonde_fiber_work_end();
    }
};

} // namespace sonde

#endif
