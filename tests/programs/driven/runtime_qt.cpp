// Makes Qt keep its global state. With an argument, it also leaks.
#include "case.h"
#include <QCoreApplication>
#include <QDateTime>
#include <QDebug>
#include <QFile>
#include <QLocale>
#include <QThread>
#include <QTimer>

SITE void site_object() { KEEP(new QObject); }
SITE void site_text() { KEEP(new QString(100, u'x')); }
SITE void site_slot() { KEEP(new QByteArray(100, 'x')); }

int main(int count, char **arguments) {
    bool leaks = count > 1;
    QCoreApplication application(count, arguments);
    qDebug() << QLocale().toString(1.5) << QDateTime::currentDateTime().toString() << QFile::exists("absent");
    QThread thread;
    thread.start();
    thread.quit();
    thread.wait();
    QTimer::singleShot(0, [&] {
        if (leaks) site_object(), site_text(), site_slot();
        application.quit();
    });
    return application.exec();
}
